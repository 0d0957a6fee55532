"""Running an export beside its original."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from robustqa.encoder.pretrained import NO_FETCHED_CODE, quiet_transformers
from robustqa.errors import InputError
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.runtime.network import TOKEN_INPUTS, padded
from robustqa.runtime.predicting import Predictor
from robustqa.runtime.rows import ABSENT, RowsAndLogits

TOLERANCE = 1e-2
INT8_TOLERANCE = 0.2  # the logits' error, over their own deviation


class Stock:
    """A reader in stock transformers, with our windows and no answer style."""

    def __init__(self, learner: Learner, folder: Path) -> None:
        self.task, self._names = (
            learner.task.without_reranking() or learner.task,
            TOKEN_INPUTS[: 2 + learner.encoder.takes_segments],
        )
        with quiet_transformers():
            self._model = learner.task.stock_class.from_pretrained(folder, **NO_FETCHED_CODE).eval()

    def outputs(self, examples: Sequence[Any]) -> Iterator[RowsAndLogits]:
        return ((rows, list(map(self._logits, rows))) for rows in self.task.features(examples).by_example())

    @torch.no_grad()
    def _logits(self, row: Any) -> torch.Tensor:
        inputs = padded([row], 0)
        output = self._model(**{name: torch.from_numpy(inputs[name]) for name in self._names})
        return torch.stack([output.start_logits[0], output.end_logits[0]], -1)


def check(learner: Learner, export: Predictor, examples: Sequence[Any], dataset: str | None, int8: bool = False) -> str:
    """Raises if the logits are further off than rounding explains. A tie can still change an answer."""
    task, same, pairs = learner.task, 0, []
    originals = logits_by_example(learner, task.features(examples), dataset)
    for example, ours, theirs in zip(examples, originals, export.outputs(examples), strict=True):
        same += export.task.predict(example, *theirs).text == task.predict(example, *ours).text
        pairs += [
            np.stack([np.asarray(old), np.asarray(new)]).reshape(2, -1)
            for old, new in zip(ours[1], theirs[1], strict=True)
        ]
    old, new = np.concatenate(pairs, 1)
    old, errors = old[old > ABSENT / 2], np.nan_to_num(abs(new - old)[old > ABSENT / 2], nan=1e9).astype(float)
    agreement, largest = f"{same} of {len(examples)} answers agree with the original's", errors.max(initial=0)
    if np.square(errors).sum() > INT8_TOLERANCE**2 * len(old) * old.var() if int8 else largest > TOLERANCE:
        raise InputError(f"the exported model's logits differ by {largest:.2g}; {agreement}")
    return f"{agreement}, and logits within {largest:.1e}"
