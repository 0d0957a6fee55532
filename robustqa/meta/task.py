"""What a kind of task must provide. Everything in `meta` and `training` goes through this protocol."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from robustqa.meta.features import Features


class Output(NamedTuple):
    """`logits` is [vectors, outputs]; `projected` is what the output layer read: h(f(x)), or f(x) for a plain one."""

    logits: Tensor
    projected: Tensor | None


class Prediction(Protocol):
    @property
    def text(self) -> str: ...


class Task(Protocol):
    """Rows and examples are the task's own subclasses of `Row` and `Example`."""

    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    selection_metric: ClassVar[str]
    # The transformers class that loads a checkpoint for this task, and its name for the output layer.
    stock_class: ClassVar[Any]
    stock_head: ClassVar[str]
    tokenizer: PreTrainedTokenizerBase

    @classmethod
    def create(cls, tokenizer: PreTrainedTokenizerBase, model_max_length: int, options: Mapping[str, Any]) -> Self: ...

    def saved_options(self) -> dict[str, Any]:
        """The options that a checkpoint hands back to `create`."""

    def output_count(self) -> int:
        """Logits for each vector, for a plain output layer."""

    def generator_width(self, projection_width: int) -> int: ...

    def features(self, examples: Sequence[Any], cache: str = "off") -> Features[Any]:
        """`cache` is `use`, `refresh` or `off`."""

    def vectors(self, hidden: Tensor, rows: Sequence[Any]) -> Tensor:
        """What gets logits, and what the generator pools: [tokens, width] to [vectors, width]."""

    def members(self, rows: Sequence[Any]) -> Tensor:
        """[classes, vectors], true where the vector belongs to the class."""

    def write_head(self, pooled: Tensor) -> Tensor:
        """The generator's pooled output [classes, generator_width] to a head."""

    def default_head(self, heads: Sequence[Tensor]) -> Tensor:
        """The head for unknown datasets, given those of the training datasets."""

    def logits(self, projected: Tensor, head: Tensor) -> Tensor:
        """[vectors, projection] to [vectors, outputs]."""

    def losses(self, output: Output, rows: Sequence[Any]) -> Tensor:
        """[rows]."""

    def split_logits(self, logits: Tensor, rows: Sequence[Any]) -> Sequence[Tensor]:
        """[vectors, outputs] to one tensor for each row."""

    def predict(self, example: Any, rows: Sequence[Any], logits: Sequence[Tensor]) -> Prediction:
        """One example's prediction from all its rows."""

    def score(self, examples: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, float]:
        """Each of `metrics`, from 0 to 100."""

    def credit(self, example: Any, prediction: Prediction) -> float:
        """One example's part in the selection metric, from 0 to 100, for paired intervals."""

    def show(self, example: Any, prediction: Prediction) -> str:
        """Plain text for a person to read."""
