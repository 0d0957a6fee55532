"""One short training window a question."""

import numpy as np
import pytest
import torch

from robustqa import Reader
from robustqa.meta.features import NO_CLASS
from robustqa.tasks.qa.examples import Answer, QAExample
from robustqa.tasks.qa.excerpts import excerpt, excerpts
from tests.tiny import load, sample


@pytest.fixture(scope="module")
def task(qa_model):
    return load(qa_model, mentions="all").task


def text_at(window, context, start, end):
    return context[window.offsets[start - window.passage_at, 0] : window.offsets[end - window.passage_at, 1]]


def liking(windows, *characters):
    """Logits that are highest at the first of these characters."""
    logits = [torch.zeros(len(window), 2) for window in windows]
    for own, window in zip(logits, windows, strict=True):
        for rank, character in enumerate(characters):
            own[window.passage][window.offsets[:, 0] == character] = 9 - rank
    return logits


@pytest.mark.parametrize("seed", range(40))
def test_an_excerpt_keeps_the_question_the_answer_and_the_order(task, seed):
    rng = np.random.default_rng(seed)
    words = rng.choice(list("abcdefgh"), rng.integers(1, 300))
    first, length = rng.integers(len(words)), int(rng.integers(1, 80))
    context, answer = " ".join(words), " ".join(words[first : first + rng.integers(1, 12)])
    (windows,) = task.features([QAExample("", "x y ?", context, (Answer(answer, 2 * first),))]).by_example()
    logits = [torch.from_numpy(rng.normal(size=(len(own), 2))) for own in windows] if seed % 2 else None
    short, tokens = excerpt(windows, logits, length), task.tokenizer.convert_ids_to_tokens
    assert len(short) == len(short.type_ids) <= min(max(length, 6 + max(length // 2, 11)), 66)
    assert len(short) == len(words) + 6 or len(short) >= min(length, 66)
    read = [context[start:end] for start, end in short.offsets]
    assert tokens(short.input_ids.tolist()) == ["[CLS]", "x", "y", "?", "[SEP]", *read, "[SEP]"]
    assert (np.diff(short.offsets[:, 0]) > 0).all()
    assert {text_at(short, context, *place) for place in [(short.start, short.end), *short.other_answers]} == {answer}
    assert np.array_equal(excerpt(windows, logits, length).input_ids, short.input_ids)


def test_it_holds_the_mention_and_the_wrong_answer_that_the_reader_likes(task):
    context = " ".join("z" if at in (20, 150) else "a" for at in range(300))
    (windows,) = task.features([QAExample("", "x ?", context, (Answer("z", 40),))]).by_example()
    short = excerpt(windows, liking(windows, 560, 300, 40), 40)
    assert short.offsets[short.start - short.passage_at, 0] == 300
    assert 560 in short.offsets[:, 0] and 40 not in short.offsets[:, 0]
    unread = excerpt(windows, None, 40)
    assert unread.offsets[unread.start - unread.passage_at, 0] == 40


def test_the_answers_place_in_the_excerpt_says_little(task):
    contexts = [" ".join("z" if at == place else "a" for at in range(200)) for place in range(60, 120)]
    rows = excerpts(task.features([QAExample("", "x ?", own, (Answer.locate("z", own),)) for own in contexts]), {}, 45)
    assert len({row.start for row in rows.rows(range(len(rows)))}) > 15


def test_a_question_with_no_answer_keeps_what_tempts_the_reader(task):
    features = task.features([QAExample("", "x ?", "a " * 300, impossible=True), *sample()[:2]])
    rows = excerpts(features, {0: liking(features.by_example()[0], 500)}, 30)
    assert rows.classes.tolist() == [NO_CLASS, 0, 0] and len(set(rows.groups)) == len(set(features.groups))
    assert rows.fetch(0).start == 0 and 500 in rows.fetch(0).offsets[:, 0]


def test_the_start_reads_each_question_once_whatever_the_folds(qa_model):
    reader, read = Reader.from_pretrained(qa_model, precision="fp32"), {False: [], True: []}
    rows = [{"question": each.question, "context": each.context, "answer": each.golds[0]} for each in sample()]
    start = reader._learner.head.linear.weight.clone()

    def watch(encoder, given, _):
        if encoder.training or torch.equal(reader._learner.head.linear.weight, start):
            read[encoder.training] += given[0]

    reader._learner.encoder.register_forward_hook(watch)
    reader.adapt(rows, check=True, excerpt=30, max_steps=2)
    assert len(read[False]) == len(reader._learner.task.features(sample()))
    assert max(map(len, read[True])) <= 40 < max(map(len, read[False]))
