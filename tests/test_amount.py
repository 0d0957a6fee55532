"""How much adapting a reader gets: by the data's size, and by held-out scores."""

import json
import shutil
import weakref

import pytest
import torch

import robustqa
from robustqa import Reader
from robustqa.runtime.spans import Span
from robustqa.training.adapting import fitting, holdout
from robustqa.training.adapting.amount import best_share
from robustqa.training.adapting.fitting import fit, fitted, restored_after
from robustqa.training.runs.folder import RunFolder
from robustqa.training.settings import Recipe
from tests.tiny import SAMPLE, TARGETS, history, load, sample

ROWS = [{"question": each.question, "context": each.context, "answer": each.golds[0]} for each in sample()]


def weights(learner):
    return torch.cat([weight.detach().flatten() for weight in learner.parameters()])


def trained(model, mix, **more):
    fit(learner := load(model), "a", sample(), Recipe(mode="baseline", lr=0.01, max_steps=3, mix=mix), **more)
    return weights(learner)


def test_a_mix_lies_between_the_start_and_the_end(qa_model):
    start, end = weights(load(qa_model)), trained(qa_model, 1)
    assert (end - start).abs().max() > 0.01
    torch.testing.assert_close(trained(qa_model, 0.25), start.lerp(end, 0.25))
    with fitted(load(qa_model), "a", sample(), Recipe(mode="baseline", lr=0.01, max_steps=3, mix=0.5)) as trainer:
        for share in (0.25, 1):
            trainer.keep(share)
            torch.testing.assert_close(weights(trainer.learner), start.lerp(end, share))


def test_a_deadline_between_two_steps_still_mixes(qa_model, monkeypatch):
    def late(trainer, loss):
        monkeypatch.setattr("time.monotonic", lambda: 1e13)

    start, half = weights(load(qa_model)), trained(qa_model, 0.5, deadline=1e12, after_step=late)
    monkeypatch.undo()
    torch.testing.assert_close(half, start.lerp(trained(qa_model, 1, deadline=1e12, after_step=late), 0.5))


def test_an_encoder_with_no_head_keeps_all_its_training(plain_model):
    assert torch.equal(trained(plain_model, 0.5), trained(plain_model, 1))


@pytest.mark.parametrize(
    ("whole", "expected"),
    [([50] * 8, 0.6), ([100] * 5 + [0] * 3, 0.6), ([100] * 7 + [0], 1), ([51] * 8, 1), ([], 0.6), ([100], 0.6)],
)
def test_another_share_needs_a_clear_lead(whole, expected):
    assert best_share({0.6: [50] * len(whole), 0.3: [40] * len(whole), 1: whole}) == expected


def test_no_fold_is_scored_at_a_share_that_it_chose(qa_model, monkeypatch):
    trial, task = holdout.Trial(None, sample()[:8]), load(qa_model).task
    right = [Span(each.golds[0], 0, 0, 1) for each in trial.examples]
    wrong = [Span("", 0, 0, 1)] * 4
    monkeypatch.setattr(holdout, "_decoded", lambda task, examples, outputs, own: outputs[own])
    holdout._settle(trial, [(task, slice(0, 4)), (task, slice(4, 8))], {0.6: right[:4] + wrong, 1: wrong + right[4:]})
    assert trial.after == wrong * 2


def test_the_saved_model_has_the_share_that_the_check_chose(qa_model, monkeypatch):
    monkeypatch.setattr(holdout, "best_share", lambda credits: 0.3)
    monkeypatch.setattr("robustqa.reports.verdict.Verdict.keeps_start", False)
    checked = Reader.from_pretrained(qa_model).adapt(ROWS, check=True, lr=0.01, max_steps=2)
    assert "keeps 30% of" in str(checked.verdict)
    told = Reader.from_pretrained(qa_model).adapt(ROWS, mix=0.3, lr=0.01, max_steps=2)
    assert torch.equal(weights(checked._learner), weights(told._learner))


@pytest.mark.parametrize(("spare", "folds_below", "passes"), [(0, 200, 9), (-1, 200, 3), (-1, 20, 3)])
def test_much_text_is_cross_validated_at_one_share(qa_model, monkeypatch, spare, folds_below, passes):
    learner, scored, outputs = load(qa_model), [], holdout.outputs_within
    tokens = sum(len(window) for windows in learner.task.windower.cut(sample()) for window in windows)
    monkeypatch.setattr(holdout, "_MOST_TOKENS_FOR_SHARES", tokens + spare)
    monkeypatch.setattr(holdout, "CROSS_VALIDATE_BELOW", folds_below)
    monkeypatch.setattr(holdout, "outputs_within", lambda *given: scored.append(given) or outputs(*given))
    trial = holdout.try_adapting(learner, "a", sample(), Recipe(mode="baseline", max_steps=1, mix=0.5))
    assert (len(scored), trial.mix is None) == (passes, passes == len(trial.steps))


def test_a_fold_is_scored_without_its_gradients_and_moments(qa_model, monkeypatch):
    trainers, held, make, outputs = [], [], fitting.Trainer, holdout.outputs_within

    def watched(learner, *rest):
        held.append(len(trainers[-1].optimizer.state) + sum(own.grad is not None for own in learner.parameters()))
        return outputs(learner, *rest)

    monkeypatch.setattr(fitting, "Trainer", lambda *given: trainers.append(make(*given)) or trainers[-1])
    monkeypatch.setattr(holdout, "outputs_within", watched)
    holdout.try_adapting(load(qa_model), "a", sample(), Recipe(mode="baseline", max_steps=1))
    assert held == [0] * holdout.FOLDS


def test_a_fold_lets_go_of_its_optimiser_before_the_next_fit(qa_model, monkeypatch):
    optimizers, alive, start_training = weakref.WeakSet(), [], fitting.start_training

    def counted(*arguments, **named):
        alive.append(len(optimizers))
        optimizers.add((trainer := start_training(*arguments, **named)).optimizer)
        return trainer

    monkeypatch.setattr(fitting, "start_training", counted)
    monkeypatch.setattr("robustqa.reports.verdict.Verdict.keeps_start", False)
    Reader.from_pretrained(qa_model).adapt(ROWS, check=True, max_steps=2)
    assert alive == [0] * (holdout.FOLDS + 1)


def test_a_fit_mixes_with_the_copies_that_undo_it(qa_model):
    learner, recipe = load(qa_model), Recipe(mode="baseline", lr=0.01, max_steps=3, mix=0.5)
    start, mixed = weights(learner), trained(qa_model, 0.5)
    with restored_after(learner, None) as copies, fitted(learner, "a", sample(), recipe, copies=copies) as trainer:
        assert set(copies.values()) <= set(trainer._start) and len(copies) > 10
        torch.testing.assert_close(weights(learner), mixed)
    assert torch.equal(weights(learner), start)


def test_each_fold_hands_its_fit_the_copies_that_undo_it(qa_model, monkeypatch):
    shared, trainer = [], fitting.Trainer

    def watched(*arguments):
        made = trainer(*arguments)
        shared.append(len(set(made._start) & set((arguments[-1] or {}).values())))
        return made

    monkeypatch.setattr(fitting, "Trainer", watched)
    holdout.try_adapting(load(qa_model), "a", sample(), Recipe(mode="baseline", max_steps=1, mix=0.5))
    assert len(shared) == holdout.FOLDS and min(shared) > 10


@pytest.mark.parametrize("preset", [[], ["recommended"]])
@pytest.mark.parametrize(("count", "words", "expected"), [(32, 99, (4, 4)), (33, 99, (8, 2)), (33, 9, (8, 6))])
def test_few_or_short_examples_get_more_epochs(qa_model, preset, count, words, expected):
    rows = [{"question": "which?", "context": f"{'salt ' * words}{at}", "answer": str(at)} for at in range(count)]
    recipe = Reader.from_pretrained(qa_model).adapt(rows, preset=preset, max_steps=0, answer_style="off").recipe
    assert (recipe["batch_size"], recipe["num_epochs"]) == expected


def test_an_earlier_releases_run_is_resumed_and_repeated_without_todays_additions(qa_model, tmp_path):
    flags = {"model": qa_model, "data_dir": SAMPLE, "train_datasets": TARGETS, "save_dir": tmp_path}
    flags |= {"preset": "recommended", "lr": 0.01}
    old = robustqa.finetune(**flags, max_steps=2, excerpt=None, mix=1).path
    expected = [line | {"seconds": 0} for line in history(old)]
    record, recipe = (json.loads((old / name).read_text()) for name in ("settings.json", "recipe.json"))
    for settings in (record["settings"], recipe):
        del settings["mix"], settings["excerpt"]
    shutil.rmtree(old), old.mkdir()
    (old / "settings.json").write_text(json.dumps(record)), (old / "recipe.json").write_text(json.dumps(recipe))
    for run in (robustqa.finetune(resume=old), robustqa.finetune(**flags, config=old)):
        assert [line | {"seconds": 0} for line in history(run.path)] == expected


def test_a_validation_sample_is_the_same_for_every_seed(run):
    first, second = (RunFolder(run("train", "--val-examples", 3, "--seed", seed)).summary() for seed in (1, 2))
    assert set(first.last.scores.counts.values()) == {3}
    assert [each.id for each in first.credits] == [each.id for each in second.credits]
