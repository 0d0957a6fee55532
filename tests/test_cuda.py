"""A CUDA device against the CPU, on tiny models with no dropout. Skipped where there is none."""

import json

import pytest
import torch

import robustqa
from robustqa import Classifier, Extractor, Reader
from robustqa.training.trainer import Trainer
from tests.test_fields import alike
from tests.test_reader import ROWS
from tests.tiny import SAMPLE, SOURCES, history, labelled_texts, orders, save_tiny_model, write_texts

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
GPU = "cuda"
DEVICES = ("cpu", GPU)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("reader"), dropout=0.0)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("encoder"), span_head=False, dropout=0.0)


@pytest.fixture
def train(cli, reader, encoder, domains, tmp_path):
    for seed, name in enumerate(["glue_train/a", "glue_train/b", "glue_val/a", "glue_val/b"]):
        write_texts(tmp_path / f"{name}.jsonl", *labelled_texts(6, seed))
    data = {
        "qa": ["--model", reader, "--data-dir", SAMPLE, "--train-datasets", SOURCES],
        "classification": ["--model", encoder, "--data-dir", tmp_path, "--train-datasets", "a,b"],
        "fields": ["--model", encoder, "--data-dir", domains, "--dropout", 0],
    }

    def call(name, task, *flags, code=0):
        sizes = ["--max-steps", 4, "--batch-size", 6, "--inner-steps", 1, "--tasks-per-update", 2, "--keep", "last"]
        saving = ["--probe-episodes", 1, "--save-dir", tmp_path / "save", "--run-name", name]
        result = cli("train", "--task", task, *data[task], *sizes, *saving, *flags)
        assert result.code == code, result.err
        return tmp_path / "save" / f"{name}-01"

    return call


def losses(run):
    return [value for line in history(run) for name, value in line.items() if name.startswith(("train/", "meta/"))]


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("qa", "--mode baseline"),
        ("qa", "--mode multi --support-weight 1"),
        ("qa", "--mode single --head ridge --train-layers 2"),
        ("classification", "--mode baseline"),
        ("classification", "--preset eta"),
        ("classification", "--preset prototype --update sgd"),
        ("classification", "--solver ridge --rank 2 --only-changes"),
        ("fields", "--rank 2 --only-changes"),
        ("fields", "--head leopard"),
        ("fields", "--inner-steps 0 --rank 2"),
        ("classification", "--head leopard-ridge --inner-steps 0"),
    ],
)
def test_training_has_the_losses_of_the_cpu(train, task, flags):
    here, there = (
        train(f"on{at}", task, *flags.split(), "--device", device, "--precision", "fp32")
        for at, device in enumerate(DEVICES)
    )
    assert len(losses(here)) >= 4
    assert losses(there) == pytest.approx(losses(here), rel=5e-3, abs=1e-4)
    rounded = train("rounded", task, *flags.split(), "--device", GPU, "--precision", "bf16")
    assert losses(rounded) == pytest.approx(losses(here), rel=0.2, abs=0.05)


def test_a_run_that_began_on_a_gpu_ends_like_an_unbroken_one(train, cli, monkeypatch):
    flags, step = ["--device", GPU, "--precision", "fp32", "--lr", 0.01, "--save-minutes", 0], Trainer.step
    unbroken = train("unbroken", "qa", *flags)

    def interrupted(trainer):
        if trainer.steps_done == 2:
            raise KeyboardInterrupt
        return step(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        broken = train("broken", "qa", *flags, code=130)
    assert cli("train", "--resume", broken).code == 0
    assert losses(broken) == pytest.approx(losses(unbroken), rel=1e-3)


def fitted_on_each(kind, model, recipe, fit, tmp_path):
    """On the CPU, on the GPU, and each of those opened on the other."""
    models = [fit(kind.from_pretrained(model, device=device, precision="fp32", **recipe)) for device in DEVICES]
    for at, device in enumerate(reversed(DEVICES)):
        models[at].save_pretrained(tmp_path / str(at))
        models.append(kind.from_pretrained(tmp_path / str(at), device=device, precision="fp32"))
    return models


@pytest.mark.parametrize("recipe", [{}, {"check": True}, {"mode": "single", "head": "ridge", "max_steps": 0}])
def test_a_reader_adapts_as_on_the_cpu(reader, tmp_path, recipe):
    models = fitted_on_each(Reader, reader, recipe, lambda model: model.adapt(ROWS), tmp_path)
    expected, *others = ([{"answer": [span]} for span in model.answer_batch(ROWS)] for model in models)
    assert all(alike(expected, found) for found in others)


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("recipe", [{"solver": "ridge"}, {"solver": "steps"}, {"head": "leopard", "max_steps": 3}])
def test_a_classifier_fits_as_on_the_cpu(encoder, tmp_path, recipe, several):
    texts, labels = labelled_texts(6)
    labels = [[label, "odd"][: 1 + at % 2] for at, label in enumerate(labels)] if several else labels
    models = fitted_on_each(Classifier, encoder, recipe, lambda model: model.fit(texts, labels), tmp_path)
    expected, *others = (model.predict_proba(labelled_texts(3, 1)[0]) for model in models)
    for found in others:
        assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("recipe", [{}, {"max_steps": 2}])
def test_an_extractor_fits_as_on_the_cpu(encoder, tmp_path, recipe):
    models = fitted_on_each(Extractor, encoder, recipe, lambda model: model.fit(orders(12)), tmp_path)
    expected, *others = (model.predict([row["text"] for row in orders(6, 1)]) for model in models)
    assert any(spans for found in expected for spans in found.values())
    assert all(alike(expected, found) for found in others)


def test_a_model_from_a_gpu_is_exported(train, tmp_path):
    run = train("run", "qa", "--device", GPU)
    assert "answers agree" in robustqa.export(model=run, output=tmp_path / "exported", format="onnx")
    assert json.loads((tmp_path / "exported" / "onnx" / "robustqa.json").read_text())["task"] == "qa"
