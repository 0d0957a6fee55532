"""What every head is: a plain linear layer if there is one, and perhaps a way to write weights from examples."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from robustqa.heads.forms import merged
from robustqa.heads.settings import HeadSettings

# Runs a module on [vectors, width], in whatever precision the caller wants.
Runner = Callable[[nn.Module, Tensor], Tensor]
HEAD_GROUP = "head"
NAMES = 2  # as a target: the vector is no example, but the output's own name


class Support(NamedTuple):
    """`vectors` is [vectors, width]. `targets` [vectors, outputs] is 1 for "is", -1 for "is not" and 0 for neither."""

    vectors: Tensor
    targets: Tensor


class Output(NamedTuple):
    """`logits` is [vectors, outputs]; `projected` is what the output layer read: h(f(x)), or f(x) for a plain one."""

    logits: Tensor
    projected: Tensor | None


class Head(nn.Module):
    """By itself, the plain layer. A generator takes `(linear, width, form, settings)`, and writes and reads out."""

    name: ClassVar[str | None] = None

    def __init__(self, linear: nn.Linear | None = None) -> None:
        super().__init__()
        self.linear = linear

    @property
    def generates(self) -> bool:
        return self.name is not None

    def write(self, support: Iterable[Support], run: Runner = nn.Module.__call__) -> Tensor:
        """Weights from a support set that arrives in parts. Gradients flow back to its vectors."""
        raise NotImplementedError

    def read_out(self, vectors: Tensor, written: Tensor, run: Runner) -> Output:
        raise NotImplementedError

    def forward(self, vectors: Tensor, written: Tensor | None, run: Runner = nn.Module.__call__) -> Output:
        """[..., width] to logits, through written weights if there are any."""
        if written is not None:
            return self.read_out(vectors, written, run)
        assert self.linear is not None
        return Output(self.linear(vectors), vectors)

    def average(self, written: Sequence[Tensor]) -> Tensor:
        """The weights for unknown datasets, given those of the training datasets."""
        return merged(written)

    def adapted(self) -> dict[str, str]:
        """The name of each parameter that the inner loop adapts, with the group whose step size it takes."""
        return {name: HEAD_GROUP for name, _ in self.named_parameters() if name.startswith("linear.")}

    def saved_settings(self) -> dict[str, Any]:
        """The `HeadSettings` that build this head again."""
        return {"head": self.name} if self.generates else {}

    def configure(self, settings: HeadSettings) -> None:
        """Take on the settings that can change in a head that is already trained."""

    def drop_linear(self) -> None:
        self.linear = None
