"""Answers without offsets, and questions without answers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from robustqa import Reader
from robustqa.heads.head import Output
from robustqa.runtime.qa.decoding import best_spans, best_threshold
from robustqa.tasks.qa.download import write_squad
from robustqa.tasks.qa.examples import Answer, QAExample
from robustqa.tasks.qa.metrics import exact_match, f1
from robustqa.training.evaluation import cross_fitted
from tests.test_windows import cut
from tests.tiny import all_rows, load, sample, word_pieces


@given(st.lists(st.sampled_from(["ab", "AB", "abc", "x"]), min_size=1, max_size=8), st.sampled_from([" ", "\r\n  "]))
def test_alignment_finds_every_whole_occurrence(words, gap):
    context = gap.join(words)
    starts = np.cumsum([0] + [len(word) + len(gap) for word in words])
    expected = [(starts[n], starts[n + 1] + 1) for n in range(len(words) - 1) if words[n : n + 2] == ["ab", "x"]]
    answer = Answer.locate("ab x", context)
    assert sorted(answer.spans) == expected or not expected
    assert all(context[start:end].lower().split() == ["ab", "x"] for start, end in answer.spans)


@pytest.mark.parametrize("cache", ["off", "use"])
def test_all_occurrences_are_trained_together(qa_model, cache):
    task, context = load(qa_model).task, "river salt river rivers river"
    examples = [QAExample("", "?", context, (Answer.locate("river", context, start),)) for start in (None, 11)]
    rows = task.features(examples, cache).rows([0, 1])
    logits = torch.randn(len(rows[0]), 2)
    chances = logits.softmax(0).prod(1)
    places = np.flatnonzero(rows[0].input_ids == task.tokenizer.convert_tokens_to_ids("river"))
    places = [place for place in places if place != places[2] or len(places) == 3]  # "rivers" may be river + ##s
    expected = -torch.stack([chances[places].sum(), chances[places[1]]]).log() / 2
    torch.testing.assert_close(task.losses(Output(logits.repeat(2, 1), None), rows), expected)


def test_an_answer_in_three_windows_is_labelled_in_each_and_found_once(qa_model):
    learner, context = load(qa_model, max_length=32, stride=20), "salt " * 30 + "river " + "salt " * 30
    rows = all_rows(learner, [QAExample("", "?", context, (Answer.locate("river", context),))])
    assert sum(row.start > 0 for row in rows) >= 3
    logits = [9.0 * (np.arange(len(row)) == row.start)[:, None].repeat(2, 1) for row in rows]
    spans = best_spans(context, rows, logits, 30, top_k=5)
    assert [span.text for span in spans].count("river") == 1
    assert spans[0].score > 0.9


def test_spans_never_split_a_word_except_in_unspaced_scripts():
    def texts(context):
        windows = cut(word_pieces(), "?", context)
        return {span.text for span in best_spans(context, windows, [np.zeros((len(w), 2)) for w in windows], 30, 99)}

    assert texts("Lena zings") == {"Lena", "zings", "Lena zings"}
    assert texts("北京") == {"北", "京", "北京"}


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(-2, 2)), min_size=1, max_size=9))
def test_the_threshold_is_the_best_by_brute_force(pairs):
    def total(threshold):
        return sum(gain for lead, gain in pairs if lead <= threshold)

    assert total(best_threshold(*zip(*pairs, strict=True))) == max(map(total, range(-6, 6)))


def test_only_silence_is_right_where_there_is_no_answer():
    assert [(exact_match(text, []), f1(text, [])) for text in ("", "x")] == [(1, 1), (0, 0)]


def rows(first):
    return [
        {"question": "which?", "context": f"{'salt ' * (n % 3)}{'river' if n % 2 else 'bread'} {n}"}
        | {"answers": {"text": ["river"] * (n % 2)}}
        for n in range(first, first + 40)
    ]


def test_a_reader_learns_to_abstain_and_saves_its_threshold(qa_model, tmp_path):
    reader = Reader.from_pretrained(qa_model, precision="fp32").adapt(rows(0), lr=0.02, num_epochs=20)
    assert reader._task.abstain_threshold not in (None, 0)
    reader.save_pretrained(tmp_path)
    spans = Reader.from_pretrained(tmp_path, precision="fp32").answer_batch(rows(40))
    assert np.mean([span.text == "river" * (n % 2) for n, span in enumerate(spans)]) > 0.9
    ranked = reader.answers("which?", "bread 2", top_k=99)
    assert (ranked[0].text, sum(span.score for span in ranked)) == ("", pytest.approx(1))


def test_no_example_is_decided_by_a_threshold_that_saw_it(qa_model, monkeypatch):
    task, seen = load(qa_model).task, []
    examples = [QAExample(str(n), "?", f"passage {n // 2}", impossible=True) for n in range(10)]
    monkeypatch.setattr(task, "calibrate", lambda each, _: seen.append({example.group for example in each}))
    monkeypatch.setattr(task, "predict", lambda example, *_: example.group in seen[-1])
    assert cross_fitted(task, examples, [((), ())] * 10) == [False] * 10
    assert len(seen[-1]) == 5


def test_squad_2_trains_from_folders(run, tmp_path):
    examples = [*(QAExample(str(n), "?", f"bread {n}", impossible=True) for n in range(4))]
    examples += [QAExample(f"r{n}", "?", f"river {n}", (Answer("river", 0),)) for n in range(4)]
    (tmp_path / "data").mkdir()
    write_squad(tmp_path / "data" / "two", examples)
    folder = run("train", "--train-dir", tmp_path / "data", "--val-dir", tmp_path / "data", "--train-datasets", "two")
    log = (folder / "log_train.txt").read_text()
    assert "drawn from: two 8" in log
    assert "of 8 examples, these share with the training data: 8 their passage" in log
    assert load(folder).task.abstain_threshold is not None


@pytest.mark.parametrize(("answered", "threshold"), [(9, 0), (999, None)])
def test_a_stray_unanswerable_row_does_not_make_a_reader_abstain(qa_model, answered, threshold):
    task = load(qa_model).task
    task.choose_outputs([*sample()[:1] * answered, QAExample("x", "Who?", "Nobody", impossible=True)], False)
    assert task.abstain_threshold == threshold
