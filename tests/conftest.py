import json
from types import SimpleNamespace

import pytest
from hypothesis import settings

from benchmarks.controls import Control
from robustqa.cli.main import main
from robustqa.training.trainer import Trainer
from tests.tiny import ROOT, SAMPLE, SOURCES, TARGETS, orders, save_tiny_model

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBUSTQA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def qa_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("qa_model"))


@pytest.fixture(scope="session")
def plain_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("plain_model"), span_head=False)


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the research data, which may not be redistributed, is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def domains(tmp_path_factory):
    folder = tmp_path_factory.mktemp("domains")
    for seed, split in enumerate(("train", "val")):
        (folder / f"fields_{split}").mkdir()
        with (folder / f"fields_{split}" / "shop.jsonl").open("w") as file:
            for at, row in enumerate(orders(24, seed)):
                text = row.pop("text")
                spans = [[text.index(v), text.index(v) + len(v), f"{name} {at % 2}"] for name, v in row.items() if v]
                print(json.dumps({"domain": "ab"[at % 2], "text": text, "spans": spans}), file=file)
    return folder


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(code=code, out=captured.out, err=captured.err)

    return call


@pytest.fixture
def run(cli, qa_model, tmp_path):
    """Train or fine-tune briefly on the sample, and return the run folder. Later flags beat these."""

    def call(command, *flags):
        before = set(tmp_path.glob("save/*"))
        result = cli(
            *(command, "--model", qa_model, "--data-dir", SAMPLE, "--save-dir", tmp_path / "save"),
            *("--train-datasets", SOURCES if command == "train" else TARGETS, "--eval-datasets", TARGETS),
            *("--max-steps", 2, "--batch-size", 4, "--inner-steps", 1, "--tasks-per-update", 2),
            *("--probe-episodes", 1, "--precision", "fp32", "--device", "cpu", *flags),
        )
        assert result.code == 0, result.err
        (folder,) = set(tmp_path.glob("save/*")) - before
        return folder

    return call


@pytest.fixture
def rows_trained_on(monkeypatch):
    """What the encoder reads in the updates of meta-training, and in those of its control."""
    seen, backward = {Trainer: [], Control: []}, {kind: kind.backward for kind in (Trainer, Control)}

    def watched(trainer):
        own = seen[type(trainer)]
        with trainer.learner.encoder.register_forward_hook(lambda _, given, __: own.extend(given[0])):
            return backward[type(trainer)](trainer)

    for kind in backward:
        monkeypatch.setattr(kind, "backward", watched)
    return seen
