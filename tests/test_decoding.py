import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustqa.runtime.qa.decoding import best_spans
from robustqa.tasks.qa.metrics import exact_match, f1
from robustqa.tasks.qa.squad_metric import SquadMetric
from tests.test_windows import cut
from tests.tiny import byte_pairs, word_pieces


def brute_force(windows, logits, longest, starter):
    values = {}
    for window, own in zip(windows, logits, strict=True):
        count = len(window.offsets) - starter
        for first in range(count):
            for last in range(first + starter, min(first + longest, count)):
                key = (window.offsets[first][0], window.offsets[last][1])
                value = own[window.passage_at + first, 0] + own[window.passage_at + last, 1]
                values[key] = max(value, values.get(key, -np.inf))
    total = sum(np.exp(value) for value in values.values())
    return [(*key, pytest.approx(np.exp(values[key]) / total)) for key in sorted(values, key=values.get, reverse=True)]


@given(st.integers(1, 70), st.integers(1, 40), st.integers(1, 12), st.booleans(), st.integers(0, 999))
def test_matches_brute_force(words, longest, top_k, starter, seed):
    context = "river  " * words
    windows = cut(word_pieces(), "where?", context)
    rng = np.random.default_rng(seed)
    logits = [rng.normal(size=(len(window), 2)) for window in windows]
    spans = best_spans(context, windows, logits, longest, top_k, starter)
    assert [(span.start, span.end, span.score) for span in spans] == brute_force(windows, logits, longest, starter)[
        :top_k
    ]
    assert all(context[span.start : span.end] == span.text for span in spans)


def test_only_the_correct_decoder_finds_a_one_token_answer_at_the_very_end():
    context = "the old river town"
    (window,) = cut(word_pieces(), "where?", context)
    logits = np.zeros((len(window), 2))
    logits[[0, 1, -1]] = 99  # [CLS], the question and [SEP] are never answers
    logits[-2] = 9
    logits[window.passage_at + 1] = 3
    assert best_spans(context, [window], [logits], 30)[0].text == "town"
    assert best_spans(context, [window], [logits], 30, starter_faults=True)[0].text in ("the old", "old river")


def test_byte_level_spans_are_distinct_and_have_no_outer_space():
    context = " 北京  \r\n 🙂 "
    windows = cut(byte_pairs(), "where?", context)
    spans = best_spans(context, windows, [np.zeros((len(window), 2)) for window in windows], 30, top_k=99)
    assert sorted(span.text for span in spans) == sorted(["北", "京", "🙂", "北京", "京  \r\n 🙂", "北京  \r\n 🙂"])


def test_a_passage_with_no_tokens_has_no_span():
    windows = cut(word_pieces(), "where?", "\u200b")
    assert best_spans("\u200b", windows, [np.zeros((len(windows[0]), 2))], 30) == []


@pytest.mark.parametrize(
    ("prediction", "golds", "expected_match", "expected_f1"),
    [
        ("The  Eiffel Tower!", ["eiffel tower"], 1, 1),
        ("tower", ["Paris", "the Eiffel Tower"], 0, 2 / 3),
        ("b b c", ["b c c"], 0, 2 / 3),
        ("U.S.", ["US"], 1, 1),
        ("theatre", ["atre"], 0, 0),
        ("well-known", ["well known"], 0, 0),
        ("“x”", ["x"], 0, 0),
        ("'=1", ["=1"], 1, 1),
        ("", ["x"], 0, 0),
        ("the", ["a"], 1, 1),  # as in the official 2.0 script
        ("", ["the", "tower"], 0, 0),
    ],
)
def test_exact_match_and_f1(prediction, golds, expected_match, expected_f1):
    assert (exact_match(prediction, golds), f1(prediction, golds)) == (expected_match, pytest.approx(expected_f1))


def test_the_metric_has_the_evaluate_interface():
    metric = SquadMetric(keep_in_memory=True)
    metric.add(prediction="red", reference=["red", "blue"])
    metric.add_batch(predictions=["dark red"], references=[["red"]])
    assert metric.compute() == {"EM": 50, "F1": pytest.approx(250 / 3)}
