"""An episode, or a tuning domain, as arrays that every variant shares."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from transformers import AutoTokenizer

from benchmarks.fields.data import HELD_OUT, tuning_sheets
from robustqa.data import read_datasets
from robustqa.meta.episodes import Cut, draw_tasks
from robustqa.runtime.fields.tags import ROLES, chain
from robustqa.tasks.fields.rows import WordRow, tagged
from robustqa.tasks.fields.spec import BASE_MODEL, FIELDS
from robustqa.tasks.fields.tags import Tags
from robustqa.tasks.fields.task import FieldsTask

CUTS, _MOST_ROWS = 8, 64
_DRAWS = {16: 8, 64: 4}
Batch = dict[str, Any]


def new_task() -> FieldsTask:
    return FieldsTask(AutoTokenizer.from_pretrained(BASE_MODEL), 512, {"cuts": CUTS})


class Episodes(Dataset[Batch]):
    def __init__(self, data_dir: Path, seed: int, count: int) -> None:
        self._task, self._seed, self._count = new_task(), seed, count
        domains = read_datasets(data_dir / "train", ["*"], FIELDS.examples)
        domains = {name: own for name, own in domains.items() if name not in HELD_OUT}
        self._task.choose_outputs([each for own in domains.values() for each in own], True)
        self._tasks = [(name, self._task.features(own)) for name, own in domains.items()]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng((self._seed, step))
        name, features = self._tasks[draw_tasks([len(own) for _, own in self._tasks], 1, rng)[0]]
        episode = self._task.episode(features, _MOST_ROWS, 0, rng)
        rows: list[Any] = [*episode.first, *episode.query]
        fields, cuts = self._task.fields_of(rows[0].example.domain), list(episode.cuts)
        return flattened(arrays(rows, cuts, len(fields))) | {"name": name}


def tuning_arrays(data_dir: Path) -> list[Batch]:
    return list(_tuning_arrays(data_dir))


def _tuning_arrays(data_dir: Path) -> Iterator[Batch]:
    """One for each tuning domain and size, with a cut for each draw of its rows."""
    task = new_task()
    for far, (size, draws) in ((far, own) for far in (False, True) for own in _DRAWS.items()):
        sheets = [own for _, own in tuning_sheets(data_dir, size, draws, far)]
        for own in (sheets[first : first + draws] for first in range(0, len(sheets), draws)):
            examples = {each.text: each for sheet in own for side in sheet for each in side}
            rows = [windows[0] for windows in task.cut([*examples.values()])]
            places = {text: at for at, text in enumerate(examples)}
            fields = sorted({mark.field for support, _ in own for each in support for mark in each.marks or ()})
            cuts = [
                Cut(
                    *(
                        {(at := places[each.text]): tagged(each, [rows[at]], fields)[0] for each in side}
                        for side in sheet
                    )
                )
                for sheet in own
            ]
            yield arrays(rows, cuts, len(fields)) | {"name": f"{'far' if far else 'held out'} {size}"}


def arrays(rows: Sequence[Any], cuts: Sequence[Cut], fields: int) -> Batch:
    starts = np.cumsum([0, *(len(row.words) for row in rows)])
    words = [np.arange(*starts[at : at + 2]) for at in range(len(rows))]
    return _packed(rows) | _supports(cuts, words, 1 + ROLES * fields) | _queries(cuts, words, fields)


def _packed(rows: Sequence[WordRow]) -> Batch:
    """The rows in lines of one length, so that little is padding."""
    length, used, places = 128 if max(map(len, rows)) <= 128 else 256, list[int](), {}
    for at in sorted(range(len(rows)), key=lambda at: -len(rows[at])):
        line = next((line for line, own in enumerate(used) if own + len(rows[at]) <= length), len(used))
        used += [0] * (line == len(used))
        places[at] = line * length + used[line]
        used[line] += len(rows[at])
    ids, positions, owners, valued = np.zeros((4, len(used) * length), int)
    for at, row in enumerate(rows):
        own = slice(places[at], places[at] + len(row))
        ids[own], positions[own], owners[own] = row.input_ids, np.arange(len(row)), at + 1
    firsts, afters = np.concatenate([row.pieces + places[at] for at, row in enumerate(rows)]).T
    counts = afters - firsts
    tokens = np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)
    tags = np.concatenate([getattr(row, "tags", np.zeros(len(row.words))) for row in rows])
    valued[tokens] = np.repeat(tags > 0, counts)
    return {
        "ids": ids,
        "positions": positions,
        "owners": owners.reshape(-1, length),
        "valued": valued,
        "tokens": tokens,
        "token_words": np.repeat(np.arange(len(counts)), counts),
        "token_shares": np.repeat(1 / np.maximum(counts, 1), counts),
        "traits": np.concatenate([row.traits for row in rows]),
    }


def _supports(cuts: Sequence[Cut], words: Sequence[Any], outputs: int) -> Batch:
    form, found = Tags(), dict[str, list[Any]]()
    for cut in cuts:
        tags = torch.from_numpy(np.concatenate([row.tags for row in cut.support.values()]))  # type: ignore[attr-defined]
        targets = 2.0 * (tags[tags >= 0, None] == torch.arange(outputs)) - 1
        (wanted, present), members = form.ridge_targets(targets), form.exemplars(targets)
        shown = members.any(0)
        shares = members[:, shown] / members.sum(1, keepdim=True).clamp(min=1)
        own = {
            "support": np.concatenate([words[at] for at in cut.support])[(tags >= 0).numpy()],
            "wanted": wanted,
            "present": present[None].float(),
            "importance": form.importance(targets),
            "shown": shown.nonzero()[:, 0],
            "teaching": shares.T @ form.ridge_targets(torch.eye(outputs))[0],
            "support_rows": np.array([float(len(cut.support))]),
        }
        for name, array in own.items():
            found.setdefault(name, []).append(np.asarray(array))
    sizes = {f"{name}_sizes": [len(own) for own in found[name]] for name in ("support", "shown")}
    return {name: np.concatenate(own) for name, own in found.items()} | sizes


def _queries(cuts: Sequence[Cut], words: Sequence[Any], fields: int) -> Batch:
    """Every row's first word, then every second word, and so on, with the longest rows first."""
    rows: list[Any] = [(number, at, row) for number, cut in enumerate(cuts) for at, row in cut.query.items()]
    rows.sort(key=lambda own: -len(own[2].words))
    lengths = np.array([len(row.words) for *_, row in rows])
    order = np.argsort(np.concatenate([np.arange(length) for length in lengths]), kind="stable")
    tags = np.concatenate([row.tags for *_, row in rows]).clip(min=0)
    follows, opens, closes = chain(fields)
    numbers = np.array([number for number, *_ in rows])
    return {
        "query": np.concatenate([words[at] * len(cuts) + number for number, at, _ in rows])[order],
        "tags": tags[order],
        "values": (np.cumsum(opens[tags] & (tags > 0)) * (tags > 0))[order],
        "word_rows": np.repeat(np.arange(len(rows)), lengths)[order],
        "row_cuts": numbers,
        "row_scales": 1 / np.maximum(lengths / 16, 1),
        "row_shares": 1 / np.bincount(numbers)[numbers],
        "follows": follows,
        "edges": (opens.astype(float) + closes) / 2 * (np.arange(len(opens)) > 0),
        "step_sizes": [int((lengths > step).sum()) for step in range(lengths[0])],
    }


def flattened(batch: Batch) -> Batch:
    """All arrays as one, for a single copy to the GPU."""
    found = {name: own for name, own in batch.items() if isinstance(own, np.ndarray)}
    flat = torch.from_numpy(np.concatenate([own.ravel() for own in found.values()], dtype=np.float32))
    shapes = {name: (own.shape, own.dtype.kind == "i") for name, own in found.items()}
    return {name: batch[name] for name in batch.keys() - found.keys()} | {"flat": flat, "shapes": shapes}


def placed(batch: Batch, device: torch.device) -> Batch:
    flat: Tensor = batch["flat"].to(device, non_blocking=True)
    sizes = [int(np.prod(shape)) for shape, _ in batch["shapes"].values()]
    parts = zip(batch["shapes"].items(), flat.split(sizes), flat.long().split(sizes), strict=True)
    return batch | {
        name: (whole if is_whole else real).view(*shape) for (name, (shape, is_whole)), real, whole in parts
    }
