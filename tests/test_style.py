"""The answer style, every-mention labels and the recommended preset."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.func import functional_call

from robustqa import Reader
from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.recipes import resolve
from robustqa.runtime.qa.answering import CANDIDATES, restyled
from robustqa.runtime.qa.traits import TRAITS, traits
from robustqa.runtime.spans import Span
from robustqa.tasks.qa.examples import Answer, QAExample
from robustqa.tasks.qa.spec import SQUAD_MODEL, STRONG_READER
from robustqa.tasks.qa.style import Candidates, StylePrior
from robustqa.tasks.qa.task import QATask
from robustqa.training.adapting.holdout import try_adapting
from robustqa.training.settings import Recipe
from tests.test_checkpoints import FORMAT_3
from tests.tiny import all_rows, load, sample, write_csv

PASSAGE = "The mill opened in 1874, and Ada Lind ran it. Ada Lind left (1901)."
NO_STYLE = dict.fromkeys(TRAITS, 0.0)


def spans_of(context, scores):
    return [Span(text, context.index(text), context.index(text) + len(text), score) for text, score in scores.items()]


SPANS = spans_of(PASSAGE, {"in 1874": 0.4, "1874": 0.2, "Ada Lind": 0.1, "it. Ada Lind left (1901)": 0.05})


def support(answer, count):
    example = QAExample("0", "What year did the mill open?", PASSAGE, (Answer.locate(answer, PASSAGE),))
    return Candidates.of([example] * count, [SPANS] * count)


def test_traits_mean_what_checkpoints_take_them_to_mean():
    found = dict(zip(TRAITS, traits("What year did it open, or close?", PASSAGE, SPANS).T, strict=True))
    expected = {
        "length": np.log([2, 1, 2, 5]),
        "one_word": [0, 1, 0, 0],
        "repeats_question": [0, 0, 0, 0.2],
        "an_offered_choice": [0, 0, 0, 0.2],
        "number_asked_for": [1, 1, 0, 1],
        "bare_number": [0, 1, 0, 0],
        "capitals": [0, 0, 1, 0.4],
        "closes_clause": [1, 1, 0, 1],
        "closes_sentence": [0, 0, 0, 1],
        "crosses_sentences": [0, 0, 0, 1],
        "bracket": [0, 0, 0, 1],
        "link_first": [1, 0, 0, 0],
        "mentions": np.log([1, 1, 2, 1]),
        "margin": np.log([1, 1 / 2, 1 / 4, 1 / 8]) / 3,
        "like_the_best": [1, 2 / 3, 0, 0],
    }
    for name, values in expected.items():
        assert found[name] == pytest.approx(values), name


def test_weights_of_zero_change_nothing():
    again = restyled(NO_STYLE, "When?", PASSAGE, SPANS)
    assert again == [replace(span, score=pytest.approx(span.score)) for span in SPANS]


def test_a_weight_multiplies_the_odds_and_abstaining_stays_first():
    none = Span("", 0, 0, 0.25)
    ranked = restyled(NO_STYLE | {"bare_number": np.log(4)}, "When?", PASSAGE, [none, *SPANS])
    assert [span.text for span in ranked[:3]] == ["", "1874", "in 1874"]
    assert ranked[1].score / ranked[2].score == pytest.approx(2)
    assert sum(span.score for span in ranked) == pytest.approx(1)


@pytest.mark.parametrize("answer", ["1874", "Ada Lind"])
def test_the_shipped_prior_reads_its_support_and_trusts_more_of_it(answer):
    few, many = (StylePrior.shipped().write(support(answer, count), trains_after=False) for count in (1, 16))
    first = [restyled(style, "What year did the mill open?", PASSAGE, SPANS) for style in (few, many)]
    assert first[1][0].text == answer
    assert first[1][0].score > next(span.score for span in first[0] if span.text == answer)


def test_padding_is_no_candidate():
    example = QAExample("0", "When?", PASSAGE, (Answer.locate("1874", PASSAGE),))
    both = Candidates.of([example] * 2, [SPANS[:2], SPANS])
    torch.testing.assert_close(StylePrior()(both.select([0])), StylePrior()(Candidates.of([example], [SPANS[:2]])))


def test_the_meta_gradient_passes_through_the_newton_steps():
    prior = StylePrior()

    def weights(log_variances, log_sharpness):
        return functional_call(prior, {"log_variances": log_variances, "log_sharpness": log_sharpness}, (candidates,))

    candidates = support("1874", 2)
    assert torch.autograd.gradcheck(weights, (prior.log_variances, prior.log_sharpness))


def test_a_style_alone_teaches_a_random_reader_to_give_numbers(qa_model, tmp_path):
    rows = [
        {"question": "which?", "context": f"{'bread ' * (n % 4)}river {n % 10} salt pump", "answer": str(n % 10)}
        for n in range(40)
    ]

    def right(reader):
        return sum(
            span.text == row["answer"] for span, row in zip(reader.answer_batch(rows[20:]), rows[20:], strict=True)
        )

    reader = Reader.from_pretrained(qa_model, precision="fp32", answer_style="fit").adapt(rows[:20], max_steps=0)
    reader.save_pretrained(tmp_path)
    assert right(reader) == right(Reader.from_pretrained(tmp_path, precision="fp32")) > 15
    assert right(Reader.from_pretrained(tmp_path, precision="fp32", answer_style="off")) < 8


def test_answers_stay_in_order_beyond_the_candidates():
    reader, example = Reader.from_pretrained(FORMAT_3, precision="fp32"), sample()[0]
    spans = reader.answers(example.question, example.context, top_k=CANDIDATES + 20)
    scores = [span.score for span in spans]
    assert (len({(span.start, span.end) for span in spans}), scores) == (CANDIDATES + 20, sorted(scores, reverse=True))
    assert spans[0] == reader.answer(example.question, example.context)


def test_no_fold_is_decoded_by_a_style_that_saw_it(qa_model, monkeypatch):
    fit_style, answers, decoded = QATask.fit_before_training, QATask.answers, []

    def noting(self, examples, *rest, **named):
        self.seen = {example.id for example in examples}
        fit_style(self, examples, *rest, **named)

    def marking(self, example, *rest):
        decoded.append(example.id)
        leaks = example.id in getattr(self, "seen", ())
        return [Span("leak", 0, 4, 1.0)] if leaks else answers(self, example, *rest)

    monkeypatch.setattr(QATask, "fit_before_training", noting)
    monkeypatch.setattr(QATask, "answers", marking)
    learner = load(qa_model, answer_style="fit")
    trial = try_adapting(learner, "sample", sample()[:18], Recipe(mode="baseline", max_steps=0))
    assert (len(trial.steps), len(trial.after), learner.task.style) == (3, 18, None)
    assert "leak" not in {span.text for span in trial.after + trial.before}
    assert len(decoded) == 2 * 18


def test_every_mention_is_a_label(qa_model):
    context = "river salt river pump lake"
    example = QAExample("0", "which?", context, (Answer("river", 11), Answer("lake", 22)))
    given, every = (all_rows(load(qa_model, mentions=mentions), [example])[0] for mentions in ("given", "all"))
    assert (len(given.other_answers), every.start) == (0, given.start)
    assert sorted(every.other_answers[:, 0] - every.start) == [-2, 2]


def test_a_file_gets_the_recommended_recipe_whatever_its_model(tmp_path):
    path = write_csv(tmp_path / "mine.csv", [["question", "context", "answer"], ["which?", "river", "river"]])
    for given, expected in [
        ({"file": path}, (STRONG_READER, "fit")),
        ({"file": path, "answer_style": "off"}, (STRONG_READER, "off")),
        ({"file": path, "model": "other"}, ("other", "fit")),
        ({"file": path, "preset": ["cpu"]}, (STRONG_READER, "fit")),
        ({}, (SQUAD_MODEL, None)),
    ]:
        flags = resolve(FinetuneSettings, given)
        assert (flags.model, flags.answer_style) == expected


def test_the_preset_saves_its_style_and_resumes_to_the_same_one(run, cli):
    folder = run("finetune", "--preset", "recommended", "--keep", "last")
    config = folder / "checkpoint" / "config.json"
    style = json.loads(config.read_text())["robustqa"]["options"]["style_weights"]
    assert any(style.values())
    (folder / "summary.json").unlink()
    assert cli("finetune", "--resume", folder).code == 0
    assert json.loads(config.read_text())["robustqa"]["options"]["style_weights"] == style


def test_an_export_says_that_it_has_no_style(cli, tmp_path):
    result = cli("export", "--model", FORMAT_3, "--output", tmp_path, "--format", "transformers")
    assert "has no answer style" in result.out
