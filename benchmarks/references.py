"""The two recipes to beat, on stock transformers. Both get our windows and our decoder, and keep their dropout.

course: fp32, padded to 384, batches of 16, plain AdamW.
stock:  autocast to the chosen precision, batches of 16 sorted by length and padded to their longest, fused AdamW.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering

from robustqa.encoder.pretrained import quiet_transformers
from robustqa.runtime.qa.windows import Window
from robustqa.tasks.qa.spec import MAX_LENGTH

BATCH_SIZE = 16


class Reference:
    def __init__(self, model: str, course: bool, precision: str) -> None:
        with quiet_transformers():
            self.model = AutoModelForQuestionAnswering.from_pretrained(model, dtype=torch.float32)
        self.course = course
        self.bf16 = precision == "bf16" and not course
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-5, weight_decay=0, fused=not course)

    def train(self, windows: Sequence[Window]) -> None:
        self.model.train()
        for indices in self._batches(windows):
            batch = [windows[index] for index in indices]
            starts, ends = torch.tensor([(window.start, window.end) for window in batch]).T
            self._forward(batch, start_positions=starts, end_positions=ends).loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()

    @torch.inference_mode()
    def logits(self, windows: Sequence[Window]) -> list[torch.Tensor]:
        """[padded length, 2] for each window."""
        self.model.eval()
        logits: dict[int, torch.Tensor] = {}
        for indices in self._batches(windows):
            output = self._forward([windows[index] for index in indices])
            logits.update(zip(indices, torch.stack([output.start_logits, output.end_logits], -1).float(), strict=True))
        return [logits[index] for index in range(len(windows))]

    def _batches(self, windows: Sequence[Window]) -> Iterator[list[int]]:
        order = list(range(len(windows)))
        if not self.course:
            order.sort(key=lambda index: len(windows[index]))
        return (order[first : first + BATCH_SIZE] for first in range(0, len(order), BATCH_SIZE))

    def _forward(self, batch: Sequence[Window], **labels: torch.Tensor) -> Any:
        ids = torch.zeros(len(batch), MAX_LENGTH if self.course else max(map(len, batch)), dtype=torch.long)
        mask = torch.zeros_like(ids)
        for row, window in enumerate(batch):
            ids[row, : len(window)] = torch.tensor(window.input_ids)
            mask[row, : len(window)] = 1
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            return self.model(input_ids=ids, attention_mask=mask, **labels)
