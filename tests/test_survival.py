"""Kills, full disks and rival runs. `python -m benchmarks.survival` is the long form."""

import shutil
import socket

import pytest

from benchmarks.survival import FAULTS, Fault, start, survive
from robustqa import InputError, Reader
from robustqa.cli.main import main
from robustqa.tasks.qa.features import cache_folder
from robustqa.training.models.source import REPLACED_CHECKPOINT
from robustqa.training.runs.folder import RunFolder
from tests.test_checkpoints import FORMAT_1
from tests.tiny import SAMPLE, TARGETS, history, load, sample


def test_a_run_survives_each_kind_of_fault(tmp_path):
    survive(tmp_path, [Fault(kind, 0.1) for kind in FAULTS], steps=24)


def test_a_kill_between_the_two_renames_loses_nothing(tmp_path):
    folder = RunFolder(shutil.copytree(FORMAT_1, tmp_path / "run"))
    folder.checkpoint.rename(folder.path / REPLACED_CHECKPOINT)
    expected = Reader.from_pretrained(FORMAT_1).answer("Who?", "Lena sings")
    for path in (folder.path, folder.checkpoint):
        assert Reader.from_pretrained(path).answer("Who?", "Lena sings") == expected
    with folder.claimed():
        assert (folder.checkpoint / "config.json").exists()


def test_one_run_cannot_be_resumed_twice_at_once(tmp_path):
    with (
        RunFolder(tmp_path).claimed(),
        pytest.raises(InputError, match="another process"),
        RunFolder(tmp_path).claimed(),
    ):
        pass


def with_cache(cache, arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBUSTQA_CACHE", str(cache))
        raise SystemExit(main(list(map(str, arguments))))


def test_two_runs_at_once_get_two_folders_and_share_the_cache(qa_model, tmp_path):
    flags = ["finetune", "--model", qa_model, "--data-dir", SAMPLE, "--train-datasets", TARGETS, "--max-steps", 1]
    processes = [start(with_cache, tmp_path / "cache", [*flags, "--save-dir", tmp_path / "save"]) for _ in range(2)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    first, second = ([line | {"seconds": 0} for line in history(run)] for run in (tmp_path / "save").iterdir())
    assert first == second
    assert len(list((tmp_path / "cache").rglob("*.arrow"))) == 4


def test_one_flipped_byte_rebuilds_the_cache(qa_model, tmp_path, monkeypatch):
    monkeypatch.setenv("ROBUSTQA_CACHE", str(tmp_path))
    task = load(qa_model).task
    task.features(sample(), "use")
    (path,) = cache_folder().glob("*.arrow")
    good = path.read_bytes()
    path.write_bytes(good[:2000] + bytes([good[2000] ^ 1]) + good[2001:])
    task.features(sample(), "use")
    assert path.read_bytes() == good


def test_a_run_that_diverges_keeps_its_last_good_checkpoint(cli, qa_model, tmp_path):
    flags = ["--data-dir", SAMPLE, "--train-datasets", TARGETS, "--save-dir", tmp_path, "--eval-every", 1]
    result = cli("finetune", "--model", qa_model, "--mode", "baseline", "--lr", 1e30, *flags)
    assert (result.code, "not finite" in result.err.splitlines()[-1]) == (2, True)
    assert all(weight.isfinite().all() for weight in load(next(tmp_path.iterdir())).parameters())


def answers_with_no_network(folder):
    socket.socket.connect = None
    raise SystemExit(not Reader.from_pretrained(folder).answer("Who?", "Lena").text)


def test_a_saved_model_loads_offline_in_a_new_process(tmp_path):
    Reader.from_pretrained(FORMAT_1).save_pretrained(tmp_path)
    process = start(answers_with_no_network, tmp_path)
    process.join()
    assert process.exitcode == 0


def test_an_unreachable_hub_is_one_line(cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = cli("predict", "--model", "nobody/nothing", "--question", "Who?", "--context", "Lena")
    assert (result.code, len(result.err.splitlines())) == (2, 1)
    assert "nobody/nothing: cannot load" in result.err
