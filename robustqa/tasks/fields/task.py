"""Fields as a task of the core."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from robustqa.data import Case, validated
from robustqa.errors import InputError
from robustqa.heads.head import Output
from robustqa.meta.episodes import Episode
from robustqa.meta.features import Features
from robustqa.meta.task import Task
from robustqa.runtime.fields.decoding import Calibration, Filled
from robustqa.runtime.fields.extracting import Extracting
from robustqa.runtime.fields.tags import UNKNOWN, tag
from robustqa.tasks.fields.episodes import draw_cut, draw_fields, draw_texts, with_fields
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.fields.metrics import count, scores_of
from robustqa.tasks.fields.rows import EveryWord, WordRow, tagged
from robustqa.tasks.fields.spec import MAX_LENGTH, FieldsOptions
from robustqa.tasks.fields.tags import Tags, chain_losses

_WORDS_A_LOSS = 16  # so that a short text's loss is of the size of one example's in the other tasks


class FieldsTask(Extracting, Task):
    metrics = ("F1", "precision", "recall", "row_F1")
    selection_metric = "row_F1"
    pooling = EveryWord()
    form = Tags()
    usual_head = "ridge"

    def __init__(self, tokenizer: PreTrainedTokenizerBase, model_max_length: int, options: Mapping[str, Any]) -> None:
        given = dict(options)
        domains = validated(given.pop("domains", {}), dict[str, list[str]], "domains")
        calibration = asdict(validated(given.pop("calibration", {}), Calibration, "calibration"))
        self.tokenizer, self.options = tokenizer, validated(given, FieldsOptions, "")
        length = self.options.length_within(model_max_length, MAX_LENGTH)
        super().__init__(tokenizer, {"max_length": length, "domains": domains, "calibration": calibration})

    def saved_options(self) -> dict[str, Any]:
        return {"max_length": self.max_length, "domains": self.fields, "calibration": asdict(self.calibration)}

    def fields_of(self, domain: str = "") -> list[str]:
        if domain not in self.fields and len(self.fields) != 1:
            raise InputError(
                "this model has no head for these texts; fit it to a sheet first, with `finetune` or `fit`"
            )
        return super().fields_of(domain)

    def choose_outputs(self, examples: Sequence[FieldExample], generated: bool) -> bool:
        found: dict[str, dict[str, None]] = {}
        for example in examples:
            found.setdefault(example.domain, {}).update(
                dict.fromkeys([*example.columns, *(mark.field for mark in example.marks or ())])
            )
        before, self.fields = self.fields, {domain: list(names) for domain, names in found.items()}
        self.calibration = Calibration()
        return generated or before != self.fields

    def guess(self, training: Sequence[FieldExample], has_output_layer: bool) -> tuple[str, Filled]:
        return "every cell blank", Filled({}, {})

    def output_count(self) -> int:
        return tag(max(map(len, self.fields.values()), default=0), 0)

    def features(self, examples: Sequence[FieldExample], cache: str = "off") -> Features[WordRow]:
        windows = [
            tagged(each, own, self.fields_of(each.domain))
            for each, own in zip(examples, self.cut(examples), strict=True)
        ]
        rows = [row for own in windows for row in own]
        owners = np.repeat(np.arange(len(windows)), list(map(len, windows)))
        groups = np.array([example.group for example in examples], dtype=np.int64)
        return Features(rows.__getitem__, owners, groups[owners], np.zeros(len(rows), dtype=int))

    def episode(self, task: Features[WordRow], batch_size: int, inner_steps: int, rng: np.random.Generator) -> Episode:
        sides = self.texts_of_episode(task, batch_size, rng)
        if self.options.cuts > 1 and not inner_steps:
            first, query = map(self.rows_of, sides)
            rows, fields = [*first, *query], self.fields_of(sides[0][0].domain)
            cuts = [
                draw_cut(rows, fields, batch_size, self.options.field_dropout, rng) for _ in range(self.options.cuts)
            ]
            return Episode([*first], [], [*query], cuts)
        asked = draw_fields(sides[0], self.options.field_dropout, rng)
        first, query = (self.rows_of([with_fields(example, asked) for example in side]) for side in sides)
        steps = [[first[at] for at in rng.permutation(len(first))[: len(query)]] for _ in range(inner_steps)]
        return Episode([*first], [[*step] for step in steps], [*query])

    def texts_of_episode(
        self, task: Features[WordRow], batch_size: int, rng: np.random.Generator
    ) -> tuple[list[FieldExample], list[FieldExample]]:
        """The support's and the query's, before any field is hidden."""
        return draw_texts(task, batch_size, self.options.joined_share, rng)

    def rows_of(self, examples: Sequence[FieldExample]) -> list[WordRow]:
        return (features := self.features(examples)).rows(range(len(features)))

    def targets(self, rows: Sequence[WordRow]) -> Tensor:
        return self.targets_of(torch.from_numpy(np.concatenate([row.tags for row in rows])))

    def targets_of(self, tags: Tensor) -> Tensor:
        """[words] to [words, tags]."""
        return (2.0 * (tags[:, None] == torch.arange(self.output_count())) - 1) * (tags != UNKNOWN)[:, None]

    def losses(self, output: Output, rows: Sequence[WordRow]) -> Tensor:
        tags = [torch.from_numpy(row.tags) for row in rows]
        words = torch.tensor([len(row.words) for row in rows], device=output.logits.device)
        return chain_losses(output.logits, tags) / (words / _WORDS_A_LOSS).clamp(min=1)

    def score(self, examples: Sequence[FieldExample], predictions: Sequence[Any]) -> dict[str, float]:
        """F1, precision and recall count values. `row_F1` is the mean of each row's F1."""
        pairs = list(zip(examples, predictions, strict=True))
        overall = scores_of(count(example, found.values) for example, found in pairs)
        return overall | {"row_F1": fmean(self.credit(*pair) for pair in pairs)}

    def credit(self, example: FieldExample, prediction: Any) -> float:
        return scores_of([count(example, prediction.values)])["F1"]

    def explain(self, example: FieldExample, prediction: Any) -> Case:
        gold = "; ".join(f"{mark.field}: {mark.value}" for mark in example.marks or ())
        return Case(text=example.text, gold=gold, predicted=prediction.text)
