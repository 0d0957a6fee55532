"""The processes that `accelerate launch` starts, and what they exchange. Alone, every call is trivial."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from accelerate import PartialState
from safetensors.torch import load, save
from torch import Tensor, distributed

from robustqa.errors import InputError, first_line

T = TypeVar("T")


@contextmanager
def _exchange() -> Iterator[torch.device]:
    try:
        yield PartialState().device
    except RuntimeError as error:
        raise InputError(f"another process of this job has stopped ({first_line(error)[:120]})") from None


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes and prints."""
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def add_up(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            with _exchange():
                for pending in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
                    pending.wait()

    def total(self, number: float) -> float:
        if self.size == 1:
            return number
        tensor = torch.tensor(number, dtype=torch.float64, device=PartialState().device)
        self.add_up([tensor])
        return tensor.item()

    def gather(self, own: bytes) -> list[bytes]:
        """Every process's bytes, by rank. PyTorch's own call for this would pickle."""
        if self.size == 1:
            return [own]
        with _exchange() as device:
            sizes = torch.zeros(self.size, dtype=torch.long, device=device)
            sizes[self.rank] = len(own)
            distributed.all_reduce(sizes)
            padded = bytearray(own.ljust(int(sizes.max()) + 1))
            sent = torch.frombuffer(padded, dtype=torch.uint8).to(device)
            received = [torch.empty_like(sent) for _ in range(self.size)]
            distributed.all_gather(received, sent)
        return [part[:size].cpu().numpy().tobytes() for part, size in zip(received, sizes.tolist(), strict=True)]

    def merge(self, own: dict[int, Tensor]) -> dict[int, Tensor]:
        """The union of every process's CPU tensors."""
        if self.size == 1:
            return own
        parts = self.gather(save({str(key): tensor.clone() for key, tensor in own.items()}))
        return {int(key): tensor for part in parts for key, tensor in load(part).items()}
