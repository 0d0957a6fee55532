"""Cutting a question and its passage into overlapping windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..rows import Ints, Row, encode_as_text, private_tokenizer

NO_ANSWER = 0  # the position of [CLS]


@dataclass(frozen=True, eq=False)
class Window(Row):
    """`offsets` [passage tokens, 2] are character ranges in the passage; a token of white space has an empty one.

    The passage's token number `first_token` is at position `passage_at` of the window. `start` and `end` are the
    positions of the answer's first and last token, or NO_ANSWER. `other_answers` [count, 2] are the further places of
    an answer that was given without an offset.
    """

    offsets: Ints
    passage_at: int
    first_token: int
    start: int
    end: int
    other_answers: Ints = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int32))

    @property
    def passage(self) -> slice:
        return slice(self.passage_at, self.passage_at + len(self.offsets))


@dataclass(frozen=True)
class _Passage:
    ids: Ints
    offsets: Ints


class Windower:
    def __init__(self, tokenizer: Any, max_length: int, stride: int) -> None:
        self.max_length, self.stride = max_length, stride
        self.tokenizer = private_tokenizer(tokenizer)
        # Where this model puts its special tokens and segment ids, read off a pair of texts.
        pair = self.tokenizer.encode("a", "a")
        question, passage = (np.flatnonzero([part == side for part in pair.sequence_ids]) for side in (0, 1))
        bounds = [question[0], question[-1] + 1, passage[0], passage[-1] + 1]
        self._before, _, self._between, _, self._after = np.split(np.array(pair.ids, dtype=np.int32), bounds)
        self._segment_ids = np.array([pair.type_ids[0], pair.type_ids[passage[0]]], dtype=np.int32)
        self._room = max_length - len(self._before) - len(self._between) - len(self._after)
        self.longest_question = (self._room - stride) // 2  # half of the room for new tokens
        self._last_passage: dict[str, _Passage] = {}  # for questions that arrive one call at a time

    def cut(self, examples: Sequence[Any]) -> Iterator[list[Window]]:
        """Each example's windows, at least one. A passage is tokenised once, however many questions it has.

        An example has a `question`, a `context`, and `answers` that each have `spans`.
        """
        passages = dict(self._last_passage)
        contexts = list(dict.fromkeys(example.context for example in examples if example.context not in passages))
        passages.update(zip(contexts, self._tokenise_passages(contexts), strict=True))
        self._last_passage = {example.context: passages[example.context] for example in examples[-1:]}
        questions = self.ids([example.question.strip() for example in examples])
        for example, question in zip(examples, questions, strict=True):
            yield list(self._windows(example, question, passages[example.context]))

    def ids(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in encode_as_text(self.tokenizer, texts, add_special_tokens=False)]

    def without_question(self, window: Window) -> Window:
        question = slice(len(self._before), window.passage_at - len(self._between))
        shift = question.stop - question.start
        start, end = (at if at == NO_ANSWER else at - shift for at in (window.start, window.end))
        ids, types = (np.delete(array, question) for array in (window.input_ids, window.type_ids))
        others = window.other_answers - shift
        return Window(ids, types, window.offsets, window.passage_at - shift, window.first_token, start, end, others)

    def _tokenise_passages(self, contexts: list[str]) -> Iterator[_Passage]:
        for context, encoding in zip(
            contexts, encode_as_text(self.tokenizer, contexts, add_special_tokens=False), strict=True
        ):
            offsets = np.array([_without_space(context, *span) for span in encoding.offsets], dtype=np.int32)
            yield _Passage(np.array(encoding.ids, dtype=np.int32), offsets.reshape(-1, 2))

    def _windows(self, example: Any, question_ids: list[int], passage: _Passage) -> Iterator[Window]:
        question = np.array(question_ids[: self.longest_question], dtype=np.int32)
        prefix = np.concatenate([self._before, question, self._between])
        width = self._room - len(question)
        answers = [_token_ranges(answer.spans, passage.offsets) for answer in example.answers]
        for first in range(0, max(len(passage.ids) - self.stride, 1), width - self.stride):
            ids = passage.ids[first : first + width]
            shift = len(prefix) - first
            inside = (places[(places[:, 0] >= first) & (places[:, 1] < first + width)] + shift for places in answers)
            places = next(filter(len, inside), np.full((1, 2), NO_ANSWER, dtype=np.int32))
            yield Window(
                input_ids=np.concatenate([prefix, ids, self._after]),
                type_ids=np.repeat(self._segment_ids, [len(prefix), len(ids) + len(self._after)]),
                offsets=passage.offsets[first : first + width],
                passage_at=len(prefix),
                first_token=first,
                start=int(places[0, 0]),
                end=int(places[0, 1]),
                other_answers=places[1:],
            )


def _without_space(context: str, start: int, end: int) -> tuple[int, int]:
    """Some tokenizers count the space before a word as part of its first token."""
    text = context[start:end].lstrip()
    return end - len(text), end - len(text) + len(text.rstrip())


def _token_ranges(spans: Sequence[tuple[int, int]], offsets: Ints) -> Ints:
    """[count, 2]: the first and last passage token of each character range that touches one."""
    visible = np.flatnonzero(offsets[:, 1] > offsets[:, 0])
    starts, ends = np.array(spans, dtype=int).reshape(-1, 2).T
    firsts = np.searchsorted(offsets[visible, 1], starts, side="right")
    lasts = np.searchsorted(offsets[visible, 0], ends, side="left") - 1
    return visible[np.stack([firsts, lasts], 1)[firsts <= lasts]].astype(np.int32)
