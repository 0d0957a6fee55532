"""One resolver, and the same model from Python as from the command line."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import robustqa
from robustqa import Classifier, InputError, Reader
from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.recipes import resolve
from robustqa.api.runs import TrainSettings
from robustqa.tasks.classification.spec import SHIPPED_MODEL
from robustqa.tasks.qa.spec import STRONG_READER
from robustqa.tasks.spec import ENCODER
from tests.test_checkpoints import FORMAT_1, FORMAT_2
from tests.test_no_answer import rows as half_unanswerable
from tests.test_own_file import HEADER, RIVERS
from tests.tiny import SAMPLE, SOURCES, TARGETS, history, labelled_texts, load, write_csv, write_texts

ASKED = [{"question": "which?", "context": f"salt {'bread ' * n}river pump"} for n in range(4)]


def test_each_layer_beats_the_one_before(tmp_path):
    (config := tmp_path / "a.toml").write_text('lr = 0.4\nhead-lr = 0.4\ntrain_layers = "null"\n')
    own = {"batch_size": 2, "inner_steps": 2, "lr": 0.2}
    found = resolve(FinetuneSettings, {"preset": "cpu", "config": config, "head_lr": 0.5}, own)
    assert (found.eval_every, found.batch_size, found.inner_steps, found.lr, found.head_lr) == (5, 2, 3, 0.4, 0.5)
    assert found.train_layers is None


@pytest.mark.parametrize(
    ("flags", "own", "expected"),
    [
        ({}, {}, 3e-3),
        ({"head": "leopard"}, {}, 3e-4),
        ({}, {"head": "leopard"}, 3e-4),
        ({"head": "ridge"}, {"head": "leopard"}, 3e-3),
        ({"head": "leopard", "head_lr": 0.1}, {}, 0.1),
    ],
)
def test_each_head_of_fields_trains_at_its_own_rate(flags, own, expected):
    assert resolve(TrainSettings, {"task": "fields"} | flags, own).head_lr == expected


def test_fields_train_a_generator_unless_the_mode_or_the_model_says_otherwise():
    ways = [({}, {}), ({"mode": "baseline"}, {}), ({}, {"head": "ridge"})]
    heads = [resolve(TrainSettings, {"task": "fields"} | flags, own).head for flags, own in ways]
    assert heads == ["leopard-ridge", None, "ridge"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.toml", "lr = ", "a.toml: Invalid value"),
        ("a.toml", "learning-rate = 1", "a.toml: learning_rate: Extra inputs"),
        ("a.json", '{"lr": 0}', "a.json: --lr 0: .* greater than 0"),
        ("a.json", "[1]", "a.json: .* dictionary"),
        ("a.json", '{"config": "a.json"}', "cannot name another"),
    ],
)
def test_a_faulty_config_file_is_named(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=expected):
        robustqa.train(config=tmp_path / name)


def test_a_run_prints_and_stores_its_recipe_which_repeats_it(cli, qa_model, tmp_path):
    shared = ["finetune", "--data-dir", SAMPLE, "--train-datasets", TARGETS, "--save-dir", tmp_path, "--run-name", "a"]
    log = cli(*shared, "--model", qa_model, "--preset", "cpu", "--lr", 0.01, "--max-steps", 2, "--seed", 7).err
    lines = dict(line.strip().split(": ", 1) for line in log.split("Recipe:\n")[1].splitlines()[:4])
    assert "--train-layers 2" in lines["preset cpu"]
    assert "--lr 0.01" in lines["flags"]
    assert "--max-length 66" in lines["model"]
    assert cli(*shared, "--config", tmp_path / "a-01").code == 0
    first, second = ([line | {"seconds": 0} for line in history(tmp_path / name)] for name in ("a-01", "a-02"))
    assert first == second


def test_a_model_hands_on_how_it_was_fine_tuned_but_not_for_how_long(run, tmp_path):
    path = write_csv(tmp_path / "mine.csv", [HEADER, *RIVERS])
    tuned = run("finetune", "--mode", "baseline", "--lr", 0.02, "--train-layers", 1)
    recipe = Reader.from_pretrained(tuned).adapt(path, num_epochs=1).recipe
    assert (recipe["lr"], recipe["train_layers"], recipe["max_steps"], recipe["mentions"]) == (0.02, 1, None, "all")
    assert Reader.from_pretrained(tuned).adapt(path, preset="cpu", max_steps=0).recipe["lr"] == 1e-4
    assert Reader.from_pretrained(run("train", "--lr", 0.02)).adapt(path, max_steps=0).recipe["lr"] == 3e-5


@pytest.mark.parametrize(
    ("model", "flags"),
    [("qa_model", {}), ("qa_model", {"preset": "cpu"}), (FORMAT_1, {}), ("plain_model", {"head": "ridge"})],
)
@pytest.mark.parametrize("check", [True, False])
def test_a_reader_is_the_same_from_python_and_the_command(request, cli, tmp_path, model, flags, check):
    model = request.getfixturevalue(model) if isinstance(model, str) else model
    path, flags = write_csv(tmp_path / "mine.csv", [HEADER, *RIVERS]), flags | {"lr": 0.01, "precision": "fp32"}
    arguments = [f"--{name}={value}" for name, value in flags.items()] + ["--no-check"] * (not check)
    printed = cli("finetune", path, "--model", model, "--save-dir", tmp_path, *arguments).out
    reader = Reader.from_pretrained(model, **flags).adapt(pd.read_csv(path), check=check)
    saved = Reader.from_pretrained(tmp_path / "mine-01", precision="fp32").answer_batch(ASKED)
    assert reader.answer_batch(ASKED) == [replace(span, score=pytest.approx(span.score, rel=1e-3)) for span in saved]
    assert json.loads((tmp_path / "mine-01" / "recipe.json").read_text()) | {"model": 0} == reader.recipe | {"model": 0}
    assert str(reader.verdict) in printed if check else reader.verdict is None


def test_both_fit_one_threshold_for_no_answer(qa_model, tmp_path):
    (path := tmp_path / "mine.json").write_text(json.dumps(half_unanswerable(0)))
    run = robustqa.finetune(path, model=qa_model, lr=0.02, num_epochs=10, save_dir=tmp_path)
    reader = Reader.from_pretrained(qa_model).adapt(path, lr=0.02, num_epochs=10)
    assert reader._task.abstain_threshold == load(run.path).task.abstain_threshold != 0


@pytest.mark.parametrize(("model", "preset"), [("plain_model", None), ("plain_model", "cpu"), (FORMAT_2, None)])
def test_a_classifier_is_the_same_from_python_and_the_command(request, cli, tmp_path, model, preset):
    model = request.getfixturevalue(model) if isinstance(model, str) else model
    texts, labels = labelled_texts(5, labels=("a", "b", "c"))
    path = write_texts(tmp_path / "mine.jsonl", texts, labels)
    flags = ["--task", "classification", "--precision", "fp32", *["--preset", preset] * bool(preset)]
    printed = cli("finetune", path, "--model", model, "--save-dir", tmp_path, *flags).out
    fitted = Classifier(model, preset=preset, check=True, precision="fp32").fit(texts, labels)
    saved = Classifier.from_pretrained(tmp_path / "mine-01", precision="fp32")
    np.testing.assert_allclose(fitted.predict_proba(texts), saved.predict_proba(texts), atol=1e-4)
    assert str(fitted.verdict_) in printed


def test_a_file_and_a_frame_leave_out_the_same_rows_aloud(qa_model, tmp_path, caplog):
    path = write_csv(tmp_path / "a.csv", [HEADER, *RIVERS[:3], ["which?", "salt", ""], ["which?", "salt", "absent"]])
    found = [Reader.from_pretrained(qa_model).adapt(data).answer_batch(ASKED) for data in (path, pd.read_csv(path))]
    assert found[0] == found[1]
    assert all(f"not using {place}" in caplog.text for place in ("row 5", "row 6", "example 3", "example 4"))


def test_with_no_argument_the_start_is_the_commands(monkeypatch, tmp_path):
    def stop(source, *_):
        raise InputError(source)

    monkeypatch.setattr("robustqa.training.checkpoint.load_learner", stop)
    questions = write_csv(tmp_path / "a.csv", [HEADER, *RIVERS])
    texts = write_texts(tmp_path / "b.jsonl", *labelled_texts(2))
    for call, expected in [
        (Reader.from_pretrained, STRONG_READER),
        (lambda: robustqa.finetune(questions, save_dir=tmp_path), STRONG_READER),
        (lambda: robustqa.predict(questions), STRONG_READER),
        (Classifier.from_pretrained, SHIPPED_MODEL),
        (lambda: robustqa.finetune(texts, save_dir=tmp_path), SHIPPED_MODEL),
        (lambda: robustqa.finetune(texts, save_dir=tmp_path, lr=0.1), ENCODER),
        (lambda: Classifier.from_pretrained(preset="sentiment"), f"{ENCODER}-finetuned-sst-2-english"),
    ]:
        with pytest.raises(InputError, match=f"^{expected}$"):
            call()


def test_the_main_job_in_python_is_the_commands(cli, run, qa_model, tmp_path):
    shared = {"data_dir": SAMPLE, "precision": "fp32", "eval_datasets": TARGETS.split(",")}
    sizes = {"max_steps": 2, "batch_size": 4, "inner_steps": 1, "tasks_per_update": 2, "save_dir": tmp_path / "python"}
    trained = robustqa.train(model=qa_model, train_datasets=SOURCES, **shared, **sizes)
    tuned = robustqa.finetune(model=trained, train_datasets=TARGETS, sub_file="s.csv", **shared, **sizes)
    folder = run("finetune", "--model", run("train"), "--sub-file", "s.csv")
    assert (tuned.path / "test_s.csv").read_text() == (folder / "test_s.csv").read_text()
    assert robustqa.evaluate(save_dir=tuned, eval_split="val", **shared).scores == tuned.summary().best.scores
    path = SAMPLE / "oodomain_test" / "repairs.json"
    printed = cli("predict", path, "--model", folder).out
    assert robustqa.predict(path, model=tuned) == [json.loads(line) for line in printed.splitlines()]
    assert "+0.0 (+0.0 to +0.0)" in robustqa.compare([tuned, folder], output=tmp_path / "page.html")


def test_a_model_exports_itself(qa_model, tmp_path):
    assert "answers agree" in Reader.from_pretrained(qa_model).export(tmp_path, format="transformers")
    assert (tmp_path / "transformers" / "model.safetensors").exists()


def test_a_head_that_the_mode_would_ignore_is_refused(qa_model):
    with pytest.raises(InputError, match="--head ridge: not with --mode baseline"):
        Reader.from_pretrained(qa_model).adapt(ASKED[0] | {"answer": "river"}, head="ridge", preset="recommended")
