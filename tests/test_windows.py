import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustqa.runtime.qa.windows import NO_ANSWER, Windower
from robustqa.tasks.qa.examples import Answer, QAExample
from robustqa.tasks.qa.features import cache_folder, cached_features, features_in_memory
from tests.tiny import byte_pairs, sample, word_pieces

WORDS = st.sampled_from(["the", "river", "Ghent", "naïve", "1874", "北京", "🙂", "[SEP]", "</s>", "it's", "İz"])
GAPS = st.sampled_from([" ", "  ", "\r\n", "\t", "\u00a0", ", "])


def cut(tokenizer, question, context, *answers, max_length=32, stride=8):
    (windows,) = Windower(tokenizer, max_length, stride).cut([QAExample("q", question, context, answers)])
    return windows


def labelled_text(window, context):
    first, last = (window.offsets[position - window.passage_at] for position in (window.start, window.end))
    return context[first[0] : last[1]]


@pytest.mark.parametrize("tokenizer", [word_pieces, byte_pairs])
@given(pieces=st.lists(st.tuples(WORDS, GAPS), min_size=1, max_size=30), data=st.data())
def test_windows_cover_the_passage_and_label_the_exact_characters(tokenizer, pieces, data):
    index = data.draw(st.integers(0, len(pieces) - 1))
    context = "".join(word + gap for word, gap in pieces)
    answer = Answer(pieces[index][0], len("".join(word + gap for word, gap in pieces[:index])))
    windows = cut(tokenizer(), "where?", context, answer)

    tokens = {w.first_token + n: int(token) for w in windows for n, token in enumerate(w.input_ids[w.passage])}
    expected = tokenizer()(context, add_special_tokens=False, split_special_tokens=True).input_ids
    assert [tokens[number] for number in range(len(tokens))] == expected
    assert all(len(window) <= 32 for window in windows)
    assert {labelled_text(window, context) for window in windows if window.start != NO_ANSWER} == {answer.text}


@pytest.mark.parametrize("tokenizer", [word_pieces, byte_pairs])
def test_a_short_pair_is_what_the_tokenizer_itself_gives(tokenizer):
    for example in sample():
        (window,) = cut(tokenizer(), example.question, example.context, max_length=384)
        assert window.input_ids.tolist() == tokenizer()(example.question, example.context).input_ids


def test_segment_ids_are_those_of_bert():
    (window,) = cut(word_pieces(), "the river", "the town")
    assert window.type_ids.tolist() == [0, 0, 0, 0, 1, 1, 1]


def test_neighbouring_windows_overlap_by_the_stride():
    windows = cut(word_pieces(), "the", "river " * 70)
    assert [(window.first_token, len(window.offsets)) for window in windows] == [(0, 28), (20, 28), (40, 28), (60, 10)]


def test_an_answer_is_labelled_in_every_window_that_holds_it():
    context = "river " * 27 + "town" + " river" * 40
    windows = cut(word_pieces(), "the", context, Answer("town", context.index("town")), stride=18)
    assert [window.start != NO_ANSWER for window in windows] == [True, True, True, False, False]


def test_any_gold_answer_labels_its_window_and_the_last_token_counts():
    context = "town " + "river " * 40 + "village"
    windows = cut(word_pieces(), "the", context, Answer("town", 0), Answer("village", len(context) - 7))
    assert [labelled_text(window, context) for window in windows] == ["town", "village"]


def test_a_long_question_leaves_room_for_the_passage():
    windows = cut(word_pieces(), "the " * 500, "river " * 50)
    assert max(map(len, windows)) == 32
    assert windows[-1].first_token + len(windows[-1].offsets) == 50


class TestCache:
    @pytest.fixture(autouse=True)
    def empty_cache(self, monkeypatch, tmp_path):
        monkeypatch.setenv("ROBUSTQA_CACHE", str(tmp_path))

    def assert_same_as_in_memory(self, windower, examples):
        cached, direct = cached_features(windower, examples, False), features_in_memory(windower, examples)
        for name in ("owners", "groups", "classes"):
            np.testing.assert_array_equal(getattr(cached, name), getattr(direct, name))
        for index in range(len(direct)):
            np.testing.assert_equal(vars(cached.fetch(index)), vars(direct.fetch(index)))

    def test_follows_content_tokenizer_and_window(self, monkeypatch):
        monkeypatch.setattr("robustqa.tasks.qa.features._EXAMPLES_AT_ONCE", 5)
        first = sample()[0]
        moved = QAExample(first.id, first.question, first.context, (Answer("The", 0),))
        self.assert_same_as_in_memory(Windower(word_pieces(), 32, 8), sample())
        self.assert_same_as_in_memory(Windower(word_pieces(), 32, 8), [moved, *sample()[1:]])
        self.assert_same_as_in_memory(Windower(word_pieces(), 32, 4), sample())
        self.assert_same_as_in_memory(Windower(byte_pairs(), 32, 8), sample())
        assert len(list(cache_folder().glob("*.arrow"))) == 4

    def test_is_reused_unless_refreshed(self):
        windower = Windower(word_pieces(), 32, 8)
        stamps = []
        for refresh in (False, False, True):
            cached_features(windower, sample(), refresh)
            (stamp,) = cache_folder().glob("*.sha256")
            stamps.append(stamp.stat().st_mtime)
            os.utime(stamp, (0, 0))
        assert [bool(written) for written in stamps] == [True, False, True]

    @pytest.mark.parametrize("kept", [0, 0.01, 0.5])
    def test_is_rebuilt_when_cut_short(self, kept):
        windower = Windower(word_pieces(), 32, 8)
        cached_features(windower, sample(), False)
        (path,) = cache_folder().glob("*.arrow")
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
        self.assert_same_as_in_memory(windower, sample())
