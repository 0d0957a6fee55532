"""Other losses for adapting a reader. Each is of one window's spans, and `QATask.losses` is the usual one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from robustqa.heads.head import Output
from robustqa.runtime.qa.windows import Window
from robustqa.tasks.qa.task import QATask


def partial_credit(chances: Tensor, f1: Tensor) -> Tensor:
    """From each span's log probability and F1 [starts, ends]. A span counts as right by the cube of its F1."""
    return -(chances + 3 * f1.log()).logsumexp((0, 1)) / 2


def usual(chances: Tensor, f1: Tensor) -> Tensor:
    return -chances[f1 == 1].logsumexp(0) / 2


def bounded(chances: Tensor, f1: Tensor) -> Tensor:
    """Generalised cross-entropy (Zhang and Sabuncu 2018): a label that the model finds unlikely teaches less."""
    return (1 - (-0.3 * usual(chances, f1)).exp()) / 0.3


def margin(chances: Tensor, f1: Tensor, width: float = 3) -> Tensor:
    """Softmax-margin (Gimpel and Smith 2010): the lower a span's F1, the further it must fall behind."""
    return usual(chances, f1) + (chances + width * (1 - f1)).logsumexp((0, 1)) / 2


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {own.__name__: own for own in (partial_credit, bounded, margin)}
LOSSES["wide_margin"] = partial(margin, width=8)


def token_f1(window: Window) -> Tensor:
    """[starts, ends], against the best of the answer's places."""
    first, last = torch.tensor([[window.start, window.end], *window.other_answers.tolist()]).T[..., None, None]
    starts, ends = torch.arange(len(window))[:, None], torch.arange(len(window))
    shared = (ends.minimum(last) - starts.maximum(first) + 1).clamp(min=0)
    return (2 * shared / (ends - starts + last - first + 2).clamp(min=1)).amax(0)


def trained_with(name: str | None) -> AbstractContextManager[Any]:
    def losses(task: QATask, output: Output, rows: Sequence[Window]) -> Tensor:
        chances = (own.float().log_softmax(0) for own in task.pooling.split_logits(output.logits, rows))
        pairs = zip(chances, map(token_f1, rows), strict=True)
        return torch.stack([LOSSES[str(name)](own[:, :1] + own[:, 1], f1.to(own)) for own, f1 in pairs])

    return patch.object(QATask, "losses", losses) if name else nullcontext()
