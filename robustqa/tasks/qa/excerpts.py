"""One short training window for each question: the passage around its answer, and around the reader's best wrong one.

The two then share a softmax, as they do in decoding. Of an answer's several mentions, the reader's favourite is kept:
windows around the others would teach it to answer without evidence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from robustqa.encoder.batching import Ints
from robustqa.meta.features import NO_CLASS, Features
from robustqa.runtime.qa.windows import NO_ANSWER, Window

_RIVAL_REACH = 0.5  # of the answer's


def excerpts(features: Features[Window], logits: Mapping[int, Sequence[Tensor]], length: int) -> Features[Window]:
    """A row for each example. `logits` holds its windows' [length, 2], by owner, where the model has read it."""
    owners, firsts, counts = np.unique(features.owners, return_index=True, return_counts=True)

    def fetch(index: int) -> Window:
        windows = features.rows(range(firsts[index], firsts[index] + counts[index]))
        return excerpt(windows, logits.get(int(owners[index])), length)

    answered = np.isin(owners, features.owners[features.classes != NO_CLASS])
    return Features(fetch, owners, features.groups[firsts], np.where(answered, 0, NO_CLASS))


def excerpt(windows: Sequence[Window], logits: Sequence[Tensor] | None, length: int) -> Window:
    """About `length` tokens, with the question and the answer whole. The same windows always give the same one."""
    first = windows[0]
    before, after = first.input_ids[: first.passage_at], first.input_ids[first.passage.stop :]
    ids = _joined(windows, [window.input_ids for window in windows])
    places = _places(windows)
    values = None if logits is None else _best_of_windows(windows, logits, len(ids))
    if values is not None:
        places = places[np.argsort(-values[places[:, 0], 0] - values[places[:, 1], 1], kind="stable")]
    answer = int(places[0, 1] - places[0, 0] + 1) if len(places) else 0
    room = min(max(length - len(before) - len(after), length // 2, answer), len(first.offsets))
    kept = np.sort(np.argsort(_distances(places, values, ids, room), kind="stable")[:room])
    moved = np.searchsorted(kept, places)
    whole = np.isin(places, kept).all(1) & (np.diff(moved) == np.diff(places))[:, 0]
    moved = moved[whole] + len(before) if whole.any() else np.full((1, 2), NO_ANSWER)
    return replace(
        first,
        input_ids=np.concatenate([before, ids[kept], after]),
        type_ids=np.delete(first.type_ids, slice(len(before) + room, first.passage.stop)),
        offsets=_joined(windows, [np.pad(own.offsets, ((own.passage_at, 0), (0, 0))) for own in windows])[kept],
        start=int(moved[0, 0]),
        end=int(moved[0, 1]),
        other_answers=moved[1:].astype(np.int32),
    )


def _distances(places: Ints, values: np.ndarray | None, ids: Ints, room: int) -> np.ndarray:
    """[passage tokens]: how far each is from what is to be kept. Neither span is in the middle of its piece."""
    rng, tokens = np.random.default_rng([*ids[:16].tolist(), *places[:1].ravel().tolist()]), np.arange(len(ids))
    start, end = places[0] if len(places) else rng.integers(max(len(ids), 1), size=1).repeat(2)
    if values is not None and not len(places) and len(ids):
        start = end = values[:, 0].argmax()
    reach = max(room - (end - start), 0) / (2 if values is None else 2 + 2 * _RIVAL_REACH)
    distances = np.abs(tokens - (start + end) / 2 - rng.uniform(-0.7, 0.7) * reach) - (end - start) / 2
    if values is not None:
        right = ((tokens >= places[:, :1]) & (tokens <= places[:, 1:])).any(0)
        if (far := np.flatnonzero(~right & (distances > reach))).size:
            rival = far[values[far, 0].argmax()] + rng.uniform(-0.5, 0.5) * reach * _RIVAL_REACH
            distances = np.minimum(distances, np.abs(tokens - rival) / _RIVAL_REACH)
    distances[start : end + 1] = -np.inf
    return distances


def _places(windows: Sequence[Window]) -> Ints:
    """[count, 2]: the first and last passage token of each place of the answer, the given one first."""
    found = [
        (start + own.first_token - own.passage_at, end + own.first_token - own.passage_at)
        for own in windows
        if own.start != NO_ANSWER
        for start, end in [(own.start, own.end), *own.other_answers.tolist()]
    ]
    return np.array(list(dict.fromkeys(found)), dtype=int).reshape(-1, 2)


def _joined(windows: Sequence[Window], arrays: Sequence[Ints]) -> Ints:
    """[passage tokens, ...], from an array for each window."""
    ends = [0, *(own.first_token + len(own.offsets) for own in windows)]
    parts = zip(windows, arrays, ends, strict=False)
    return np.concatenate([array[own.passage][seen - own.first_token :] for own, array, seen in parts])


def _best_of_windows(windows: Sequence[Window], logits: Sequence[Tensor], count: int) -> np.ndarray:
    """[passage tokens, 2]."""
    values = np.full((count, 2), -np.inf)
    for own, found in zip(windows, logits, strict=True):
        tokens = slice(own.first_token, own.first_token + len(own.offsets))
        values[tokens] = np.maximum(values[tokens], np.asarray(found)[own.passage])
    return values
