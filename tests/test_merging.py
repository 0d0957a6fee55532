"""The check that trains on each fold alone, and merges the changes."""

import pytest
import torch

import robustqa
from robustqa import Reader
from robustqa.api import resolve
from robustqa.api.settings import AdaptSettings
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.task import QATask
from robustqa.training.adapting import merging
from robustqa.training.adapting.fitting import fit
from robustqa.training.adapting.merging import FoldChanges, mergeable_folds
from robustqa.training.settings import Recipe
from tests.test_amount import ROWS, weights
from tests.test_checkpoints import FORMAT_1
from tests.test_own_file import HEADER, RIVERS
from tests.tiny import history, load, sample, write_csv

RECIPE = Recipe(mode="baseline", lr=0.01, max_steps=2, mix=0.6)


@pytest.fixture
def folds(qa_model):
    return mergeable_folds(load(qa_model), sample(), RECIPE)


@pytest.fixture
def alone(qa_model, folds):
    """[folds, weights]: each fold's whole change."""
    learners = [load(qa_model) for _ in folds]
    for learner, fold in zip(learners, folds, strict=True):
        fit(learner, "a", fold, RECIPE.model_copy(update={"mix": 1}))
    return torch.stack([*map(weights, learners)]) - weights(load(qa_model))


def assert_near(change, expected):
    assert (change - expected).norm() < 0.005 * expected.norm()


def test_the_result_is_the_merge_of_every_folds_change(qa_model, folds, alone):
    start = weights(learner := load(qa_model))
    changes = FoldChanges(learner, "a", folds, RECIPE)
    changes.trial()
    assert torch.equal(weights(learner), start)
    assert changes.keep(0.3) == 6
    assert_near(weights(learner) - start, 0.3 * alone.sum(0) / 3**0.5)


@pytest.mark.parametrize(("above", "shares"), [(99, [0.6]), (9, [0.6, 0.3, 1])])
def test_a_fold_is_scored_under_the_others_changes_alone(qa_model, folds, alone, monkeypatch, above, shares):
    start, scored, outputs = weights(learner := load(qa_model)), [], merging.outputs_within

    def watched(learner, examples, seconds):
        scored.append((folds.index(examples), weights(learner) - start))
        return outputs(learner, examples, seconds)

    monkeypatch.setattr(merging, "outputs_within", watched)
    monkeypatch.setattr(merging, "_CHOOSES_SHARE_ABOVE", above)
    trial = FoldChanges(learner, "a", folds, RECIPE).trial()
    for (number, change), share in zip(scored, shares * 3, strict=True):
        assert_near(change, share * (alone.sum(0) - alone[number]) / 2**0.5)
    assert sorted(each.id for each in trial.examples) == sorted(each.id for each in sample())
    assert (trial.steps, trial.mix is None) == ([4, 4, 4], len(shares) == 1)


def test_a_fold_is_decoded_by_the_others_style_and_the_result_has_that_of_all(qa_model, folds, monkeypatch):
    learner, seen, answers = load(qa_model, answer_style="fit"), [], QATask.answers
    styles = []
    for held_out in (*folds, []):
        other = load(qa_model, answer_style="fit")
        fit(other, "a", [each for each in sample() if each not in held_out], RECIPE)
        styles.append(pytest.approx(other.task.style, abs=0.02))
    monkeypatch.setattr(
        QATask, "answers", lambda task, each, *rest: seen.append((each, task.style)) or answers(task, each, *rest)
    )
    (changes := FoldChanges(learner, "a", folds, RECIPE)).trial()
    expected = [(each, style) for fold, style in zip(folds, styles, strict=False) for each in fold]
    assert seen == [(each, None) for each, _ in expected] + expected
    changes.keep(0.6)
    assert learner.task.style == styles[-1] and learner.task.style not in styles[:-1]


@pytest.mark.parametrize(
    ("flags", "own", "expected"),
    [
        ({}, {}, True),
        ({"preset": "recommended", "seed": 1, "model": "a/b"}, {}, True),
        ({"lr": 1e-3, "merge_folds": "true"}, {}, True),
        ({"merge_folds": "false"}, {}, False),
        ({"preset": ["recommended", "cpu"]}, {}, None),
        ({"lr": 1e-3}, {}, None),
        ({"dropout": 0}, {}, None),
        ({"time_budget": 60}, {}, None),
        ({"check": False}, {}, None),
        ({}, {"lr": 1e-3}, None),
        ({}, {"head": "leopard"}, None),
    ],
)
def test_only_the_recommended_recipe_merges_unasked(flags, own, expected):
    assert resolve(AdaptSettings, flags | {"task": "qa"}, own).merge_folds is expected


def test_what_cannot_be_merged_gets_whole_fits(qa_model, plain_model, folds):
    learner, unanswered = load(qa_model), QAExample("none", "which?", "salt", (), impossible=True)
    assert len(folds) == 3
    assert not mergeable_folds(load(plain_model), sample(), RECIPE)
    assert not mergeable_folds(load(FORMAT_1), sample(), RECIPE)
    assert not mergeable_folds(learner, sample() * 8, RECIPE)
    assert not mergeable_folds(learner, sample()[:1], RECIPE)
    assert not mergeable_folds(learner, [sample()[0], sample()[-1], unanswered], RECIPE)
    for change in ({"rank": 2}, {"max_steps": 0}, {"mode": "single"}):
        assert not mergeable_folds(learner, sample(), RECIPE.model_copy(update=change))


def test_the_default_check_trains_on_each_example_once_an_epoch(qa_model):
    reader, trained = Reader.from_pretrained(qa_model), []
    reader._learner.encoder.register_forward_hook(lambda own, given, _: trained.extend(given[0] * own.training))
    reader.adapt(ROWS, check=True)
    assert len(trained) == len(ROWS) * reader.recipe["num_epochs"]
    assert "by 3-fold cross-validation" in str(reader.verdict)


def test_a_merged_run_learns_records_every_step_and_repeats(qa_model, tmp_path):
    path = write_csv(tmp_path / "mine.csv", [HEADER, *RIVERS])
    run = robustqa.finetune(path, model=qa_model, lr=0.02, merge_folds=True, save_dir=tmp_path)
    assert "Adapting helped" in run.report and "36 training steps" in run.report
    assert Reader.from_pretrained(run.path).answer("which?", "bread river <script>salt 77").text == "river"
    assert [line["step"] for line in history(run.path) if "train/NLL" in line] == [*range(1, 37)]
    again = robustqa.finetune(path, config=run.path, save_dir=tmp_path)
    assert torch.equal(weights(load(again.path)), weights(load(run.path)))
