"""The vote among a reader's best spans."""

import random
from statistics import fmean

import pytest

from robustqa import Reader
from robustqa.runtime.qa.answering import STYLE, VOTE, restyled
from robustqa.runtime.qa.voting import voted
from robustqa.runtime.spans import Span
from robustqa.tasks.qa.metrics import exact_match, f1
from tests.test_checkpoints import FORMAT_3
from tests.test_style import NO_STYLE
from tests.tiny import load


def spans(*scored):
    return [Span(text, 20 * at, 20 * at + len(text), score) for at, (text, score) in enumerate(scored)]


def test_two_mentions_outvote_a_likelier_span_and_the_likelier_mention_stands():
    found = voted(spans(("Bo", 0.4), ("the Mill", 0.3), ("mill", 0.2)), 1)
    assert [(span.text, span.start) for span in found] == [("the Mill", 20), ("Bo", 0), ("mill", 40)]
    assert [span.score for span in found] == pytest.approx([0.5, 0.4, 0])


def test_a_span_that_overlaps_gives_a_third_of_its_f1():
    found = voted(spans(("Bo", 0.36), ("Ada Lind", 0.34), ("Ada", 0.18)), 1)
    assert {span.text: span.score for span in found} == pytest.approx({"Ada Lind": 0.38, "Bo": 0.36, "Ada": 0.14})


def test_the_temperature_gives_unlikely_spans_more_say():
    given = spans(("Bo", 0.64), ("Ada", 0.16), ("Ada", 0.16), ("Ada", 0.04))
    assert [(best.text, best.score) for best, *_ in (voted(given, 1), voted(given, 2))] == [
        ("Bo", pytest.approx(0.64)),
        ("Ada", pytest.approx(5 / 9)),
    ]


def test_a_span_with_no_words_keeps_its_own_vote():
    assert [span.text for span in voted(spans(("%", 0.6), ("$", 0.3), ("Bo", 0.1)), 1)] == ["%", "$", "Bo"]


@pytest.mark.parametrize("seed", range(20))
def test_the_winner_has_the_best_expected_credit_and_no_probability_is_lost(seed):
    rng = random.Random(seed)
    texts = [" ".join(sorted(rng.sample("bcdef", rng.randint(1, 3)))) for _ in range(rng.randint(1, 12))]
    given = spans(*zip(texts, sorted((rng.random() / 12 for _ in texts), reverse=True), strict=True))
    credits = {
        text: sum(gold.score * fmean([f1(text, [gold.text]), *[exact_match(text, [gold.text])] * 2]) for gold in given)
        for text in texts
    }
    found = voted(given, 1)
    assert found[0].score == pytest.approx(credits[found[0].text]) == pytest.approx(max(credits.values()))
    assert sum(span.score for span in found) == pytest.approx(sum(span.score for span in given))
    assert sorted(span.start for span in found) == [span.start for span in given]


def test_a_vote_never_decides_whether_to_abstain():
    context, none = "Bo or Ada, or Ada", Span("", 0, 0, 0.51)
    found = [Span("Bo", 0, 2, 0.19), Span("Ada", 6, 9, 0.15), Span("Ada", 14, 17, 0.15)]
    ranked = restyled(NO_STYLE | {VOTE: 1}, "Who?", context, [none, *found])
    assert (ranked[0], ranked[1].text) == (none, "Ada")


def test_a_released_style_votes_only_once_it_is_fitted_anew(tmp_path):
    def scores(reader):
        return [span.score for span in reader.answers("which?", "river salt river", top_k=99)]

    reader = Reader.from_pretrained(FORMAT_3, precision="fp32")
    assert min(scores(reader)) > 0
    reader.adapt(
        [{"question": "which?", "context": "salt pump", "answer": "pump"}], max_steps=0, check=False
    ).save_pretrained(tmp_path)
    assert min(scores(reader)) == 0  # the other "river"
    assert scores(Reader.from_pretrained(tmp_path, precision="fp32")) == pytest.approx(scores(reader))


def test_a_style_votes_unless_its_examples_speak_against_it(qa_model):
    """A random reader finds all spans about as likely, so a repeated word outvotes what the style has learned."""

    def vote(answer, **flags):
        rows = [
            {"question": "which?", "context": f"bread bread bread river {n} salt", "answer": answer or str(n)}
            for n in range(10)
        ]
        reader = Reader.from_pretrained(qa_model, precision="fp32").adapt(rows, max_steps=0, check=False, **flags)
        return reader._learner.task.style.get(VOTE)

    assert (vote("bread"), vote(None), vote("bread", vote_temperature=0)) == (1.5, None, None)


@pytest.mark.parametrize(("given", "expected"), [({}, 2), ({"vote_temperature": 0}, 0), ({"answer_style": "off"}, 0)])
def test_further_training_takes_the_checkpoints_temperature(qa_model, given, expected):
    task = load(qa_model).task
    assert task.create(task.tokenizer, 64, {STYLE: NO_STYLE | {VOTE: 2}} | given).vote_temperature == expected
