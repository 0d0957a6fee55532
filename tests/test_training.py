import csv
import json

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.recipes import resolve
from robustqa.api.runs import TrainSettings
from robustqa.errors import InputError
from robustqa.reports.intervals import mean_with_interval
from robustqa.tasks.qa.download import write_squad
from robustqa.tasks.qa.examples import Answer, QAExample
from robustqa.training.optimizer import rate_factor
from robustqa.training.runs.folder import RunFolder
from robustqa.training.settings import Recipe
from robustqa.training.trainer import Trainer
from tests.tiny import SAMPLE, SOURCES, TARGETS, history, load, sample, save_tiny_model

SYSTEMS = {
    "baseline": ["--mode", "baseline"],
    "single": ["--mode", "single"],
    "multi": [],
    "large": ["--preset", "large"],
}


def evaluate(cli, folder, *flags):
    result = cli(
        "evaluate",
        "--save-dir",
        folder,
        "--data-dir",
        SAMPLE,
        "--eval-datasets",
        TARGETS,
        "--precision",
        "fp32",
        "--json",
        *flags,
    )
    assert result.code == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize("start", ["qa_model", "plain_model"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_each_system_trains_finetunes_and_reloads_with_its_best_score(request, run, cli, start, system):
    trained = run("train", "--model", request.getfixturevalue(start), *SYSTEMS[system])
    tuned = run("finetune", "--model", trained, "--lr", 0.01, "--max-steps", 11, *SYSTEMS[system])
    validations = {line["step"]: line["val/F1"] for line in history(tuned) if "val/F1" in line}
    assert list(validations) == [0, 5, 10, 11]
    assert evaluate(cli, tuned, "--eval-split", "val")["F1"] == pytest.approx(max(validations.values()))
    learner = load(tuned)
    heads = {"baseline": set(), "single": {None}}.get(system, {None, "repairs", "recipes"})
    assert set(learner.written) == heads
    assert (len(learner.head.projection.layers) if learner.head.generates else 0) == {"baseline": 0, "large": 6}.get(
        system, 2
    )


@pytest.mark.parametrize("model_type", ["roberta", "bert", "albert"])
def test_other_encoders_meta_train(run, cli, tmp_path, model_type):
    folder = run("train", "--model", save_tiny_model(tmp_path / "model", model_type), "--train-layers", 2)
    best = max(line.get("val/F1", 0) for line in history(folder))
    assert evaluate(cli, folder, "--eval-dir", SAMPLE / "indomain_val", "--eval-datasets", SOURCES)[
        "F1"
    ] == pytest.approx(best)


@pytest.mark.parametrize(
    ("mode", "update"),
    [("baseline", "adamw"), ("single", "episodes"), ("multi", "episodes"), ("multi", "adamw"), ("multi", "sgd")],
)
def test_every_way_of_updating_learns(tmp_path, mode, update):
    learner = load(save_tiny_model(tmp_path, span_head=False, dropout=0.0))
    datasets = {name: learner.task.features(sample(name, "oodomain_train")) for name in TARGETS.split(",")}
    recipe = Recipe(mode=mode, update=update, max_steps=80, lr=0.01, inner_lr=0.1, inner_steps=1, tasks_per_update=1)
    trainer = Trainer(learner, datasets, recipe)
    losses = [trainer.step() for _ in range(80)]
    assert sum(losses[-10:]) < 0.8 * sum(losses[:10])


def test_a_run_folder_has_the_starters_outputs_and_its_own_record(run):
    folder = run("train", "--run-name", "mine", "--visualize-predictions", "--num-visuals", 2)
    assert folder.name == "mine-01"
    assert "mode multi" in (folder / "log_train.txt").read_text()
    tags = EventAccumulator(str(folder)).Reload().Tags()
    assert {"train/NLL", "val/EM", "val/F1", "val/almanac/F1", "alpha/layer_0", "meta/query_loss_after"} <= set(
        tags["scalars"]
    )
    assert len(tags["tensors"]) == 2
    record = RunFolder(folder).record()
    assert record.settings.keys() == TrainSettings.model_fields.keys()
    assert record.versions["torch"].startswith(torch.__version__.partition("+")[0])
    first, last = (line["alpha/layer_0"] for line in history(folder) if "val/F1" in line)
    assert first == pytest.approx(0.02) != last
    assert run("train", "--run-name", "mine").name == "mine-02"


def test_step_0_is_kept_when_training_only_hurts(run, qa_model, monkeypatch):
    falling = iter(range(99, 0, -1))
    monkeypatch.setattr("robustqa.tasks.qa.task.QATask.score", lambda *_: dict.fromkeys(("EM", "F1"), next(falling)))
    folder = run("finetune", "--mode", "baseline", "--lr", 0.1)
    assert RunFolder(folder).summary().best.step == 0
    torch.testing.assert_close(*(load_file(path / "model.safetensors") for path in (folder / "checkpoint", qa_model)))
    last = run("finetune", "--mode", "baseline", "--lr", 0.1, "--keep", "last")
    assert not torch.equal(load(last).head.linear.weight, load(qa_model).head.linear.weight)


def test_validation_labels_never_reach_the_heads(run, tmp_path):
    (tmp_path / "val").mkdir()
    for name in TARGETS.split(","):
        write_squad(tmp_path / "val" / name, sample())
    first, second = (load(run("finetune", "--max-steps", 0, *flags)) for flags in ([], ["--val-dir", tmp_path / "val"]))
    torch.testing.assert_close(first.written, second.written, atol=0, rtol=0)
    assert not torch.equal(first.written_for("repairs"), first.written_for("recipes"))
    assert first.written_for("anything else") is first.written[None]


def test_markup_in_a_passage_stays_text_and_unusable_examples_are_named(run, tmp_path):
    odd = QAExample("odd-1", "**what**?", "<script>alert(1)</script> river", (Answer("absent", None),))
    for folder, examples in (("train", [odd, *sample()]), ("val", [odd])):
        (tmp_path / folder).mkdir()
        write_squad(tmp_path / folder / "own", examples)
    folder = run(
        "train",
        "--train-dir",
        tmp_path / "train",
        "--val-dir",
        tmp_path / "val",
        "--train-datasets",
        "own",
        "--visualize-predictions",
    )
    text = (
        EventAccumulator(str(folder)).Reload().Tensors("val/1_of_1/text_summary")[0].tensor_proto.string_val[0].decode()
    )
    assert "&lt;script&gt;" in text
    assert "<script>" not in text
    assert "not training on 1 of 28 examples" in (folder / "log_train.txt").read_text()
    assert "odd-1" in (folder / "log_train.txt").read_text()


def test_labels_and_not_the_folder_name_the_csv(run, cli, tmp_path):
    folder = run("finetune")
    unlabelled = evaluate(cli, folder, "--sub-file", "s.csv")
    assert unlabelled == {
        "EM": None,
        "F1": None,
        "datasets": {name: {"EM": None, "F1": None, "n": 9} for name in TARGETS.split(",")},
    }
    with (folder / "test_s.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    contexts = {e.id: e.context for name in TARGETS.split(",") for e in sample(name, "oodomain_test")}
    assert header == ["Id", "Predicted"]
    assert [row[0] for row in rows] == sorted(contexts)
    assert all(answer and answer in contexts[key] for key, answer in rows)

    (tmp_path / "oodomain_test").symlink_to(SAMPLE / "oodomain_val")
    evaluate(cli, folder, "--sub-file", "s.csv", "--eval-dir", tmp_path / "oodomain_test")
    assert (folder / "validation_s.csv").exists()


def test_the_starters_do_train_and_do_eval(run, cli):
    folder = run("train", "--do-train", "--do-eval", "--sub-file", "a.csv")
    flags = [
        "--save-dir",
        folder,
        "--data-dir",
        SAMPLE,
        "--eval-datasets",
        TARGETS,
        "--precision",
        "fp32",
        "--batch-size",
        4,
    ]
    assert cli("train", "--do-eval", "--sub-file", "b.csv", *flags).code == 0
    assert cli("evaluate", "--sub-file", "c.csv", "--lr", 1, "--seed", 3, "--run-name", "x", *flags).code == 0
    assert len({(folder / f"test_{name}.csv").read_text() for name in "abc"}) == 1
    assert len(list(folder.parent.iterdir())) == 1


@pytest.mark.parametrize(("command", "flags"), [("train", []), ("finetune", []), ("finetune", ["--update", "sgd"])])
def test_a_resumed_run_ends_like_an_unbroken_one(run, cli, monkeypatch, tmp_path, command, flags):
    flags = [*flags, "--max-steps", 6, "--eval-every", 2, "--lr", 0.01, "--save-minutes", 0]
    unbroken = run(command, *flags)
    step = Trainer.step

    def interrupted(trainer):
        if trainer.steps_done == 3:
            raise KeyboardInterrupt
        return step(trainer)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="interrupted"):
        patch.setattr(Trainer, "step", interrupted)
        run(command, *flags, "--run-name", "broken")
    broken = tmp_path / "save" / "broken-01"
    with (broken / "metrics.jsonl").open("a") as file:
        file.write('{"step": 4}\n{"st')
    assert cli(command, "--resume", broken).code == 0
    assert [line | {"seconds": 0} for line in history(broken)] == [line | {"seconds": 0} for line in history(unbroken)]
    torch.testing.assert_close(load(broken).state_dict(), load(unbroken).state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("mode", ["baseline", "multi"])
@pytest.mark.parametrize("model_type", ["distilbert", "roberta", "electra"])
def test_a_dropout_rate_holds_for_one_training(tmp_path, model_type, mode):
    def trained(own, asked):
        save_tiny_model(folder := tmp_path / f"{own}-{asked}", model_type, dropout=own)
        learner, recipe = load(folder), Recipe(mode=mode, dropout=asked, lr=0.01, inner_steps=1, tasks_per_update=1)
        Trainer(learner, {"a": learner.task.features(sample())}, recipe).step()
        assert {part.p for part in learner.encoder.modules() if isinstance(part, torch.nn.Dropout)} == {own}
        return torch.nn.utils.parameters_to_vector(learner.encoder.parameters())

    assert torch.equal(trained(0.1, 0.3), trained(0.3, None))
    assert torch.equal(trained(0.1, 0.0), trained(0.0, None))
    assert not torch.equal(trained(0.1, None), trained(0.3, None))


def test_a_loss_that_is_not_finite_stops_before_the_update(qa_model):
    learner = load(qa_model)
    trainer = Trainer(learner, {"a": learner.task.features(sample())}, Recipe(mode="baseline"))
    learner.head.linear.bias.data.fill_(torch.nan)
    with pytest.raises(InputError, match=r"step 1: .* not finite"):
        trainer.step()
    assert learner.head.linear.weight.isfinite().all()


@pytest.mark.parametrize(
    ("recipe", "steps"),
    [
        ({"mode": "baseline"}, 3 * 7),
        ({"inner_steps": 1, "tasks_per_update": 2}, 4),  # 81 windows, 24 to an update
        ({"mode": "baseline", "max_examples": 20}, 5),
        ({"max_steps": 9}, 9),
    ],
)
def test_the_length_of_a_run(qa_model, recipe, steps):
    learner = load(qa_model)
    features = learner.task.features(sample())
    features = features.select(torch.arange(27).numpy())
    assert Trainer(learner, {"a": features}, Recipe(batch_size=4, **recipe)).total_steps == steps


def test_the_rate_warms_up_and_decays_without_an_idle_step():
    assert [round(rate_factor(step, 20) * 38) for step in (0, 1, 2, 19)] == [19, 38, 36, 2]
    assert rate_factor(0, 1) == 1


def test_a_flag_beats_a_preset_which_beats_a_default():
    default = resolve(TrainSettings, {})
    assert (default.mode, default.batch_size, default.lr, default.num_epochs, default.eval_every) == (
        "multi",
        16,
        3e-5,
        3,
        4000,
    )
    assert resolve(FinetuneSettings, {}).eval_every == 5
    flags = resolve(TrainSettings, {"preset": ["cpu", "large"], "batch_size": "16", "num_epochs": "1"})
    assert (flags.batch_size, flags.train_layers, flags.projection_layers, flags.max_examples) == (16, 2, 6, None)
    report = resolve(FinetuneSettings, {"preset": ["report"], "lr": "2e-5"})
    assert (report.inner_lr, report.step_size_lr, report.mlp_init, report.update) == (2e-5, 0, "xavier", "episodes")


def test_the_interval_resamples_whole_groups():
    values = [0] * 50 + [100] * 50
    _, low, high = mean_with_interval(values, range(100))
    assert (low, high) == (pytest.approx(40, abs=1.5), pytest.approx(60, abs=1.5))
    assert mean_with_interval(values, values) == (50, 0, 100)
