"""Two real processes on the CPU, over the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from benchmarks.survival import start
from robustqa.cli.main import main
from robustqa.training.runs import loop
from robustqa.training.runs.folder import RunFolder
from robustqa.training.runs.records import Progress
from robustqa.training.runs.resume import save_state
from robustqa.training.trainer import Trainer
from tests.tiny import SAMPLE, SOURCES, history, labelled_texts, save_tiny_model, write_texts


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def member(rank, size, port, arguments, folder, dies):
    """Also records the gradient norms, since clipping and Adam would hide a wrong scale."""
    places = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in places.items()}, GLOO_SOCKET_IFNAME="lo")
    os.environ.update(ROBUSTQA_CACHE=str(folder / "cache"), OMP_NUM_THREADS="1")
    step, clip, norms = Trainer.step, torch.nn.utils.clip_grad_norm_, []

    def watched(trainer):
        if dies and trainer.steps_done == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        loss = step(trainer)
        save_state(folder / f"state-{size}-{rank}", trainer, Progress())
        (folder / f"norms-{size}-{rank}").write_text(json.dumps(norms))
        return loss

    Trainer.step = watched
    torch.nn.utils.clip_grad_norm_ = lambda *args, **options: norms.append(float(clip(*args, **options))) or norms[-1]
    if rank:
        loop.save_learner = loop.save_state = RunFolder.metrics = RunFolder.create = None
    raise SystemExit(main([str(argument) for argument in arguments]))


def launch(size, arguments, folder, dying=None):
    port = free_port()
    processes = [start(member, rank, size, port, arguments, folder, rank == dying) for rank in range(size)]
    for process in processes:
        process.join(120)
        process.kill()
    return [process.exitcode for process in processes]


def flags_for(tmp_path, task, dropout):
    model = save_tiny_model(tmp_path / "model", span_head=task == "qa", dropout=dropout)
    data = ["--data-dir", SAMPLE, "--train-datasets", SOURCES]
    if task == "classification":
        for seed, name in enumerate(["glue_train/a", "glue_train/b", "glue_val/a", "glue_val/b"]):
            write_texts(tmp_path / f"{name}.jsonl", *labelled_texts(5, seed))
        data = ["--data-dir", tmp_path, "--train-datasets", "a,b"]
    sizes = ["--max-steps", 2, "--batch-size", 5, "--tasks-per-update", 3, "--inner-steps", 1, "--probe-episodes", 0]
    return [
        "train",
        "--task",
        task,
        "--model",
        model,
        *data,
        *sizes,
        "--save-dir",
        tmp_path / "save",
        "--device",
        "cpu",
        "--precision",
        "fp32",
    ]


@pytest.mark.parametrize(
    ("task", "flags", "dropout"),
    [
        ("qa", "--mode multi", 0.1),
        ("qa", "--mode baseline", 0.0),
        ("classification", "--preset eta", 0.1),
        ("classification", "--mode single --update sgd", 0.0),
        ("classification", "--update adamw --triplet-weight 0.5", 0.1),
    ],
)
def test_two_processes_make_the_update_and_the_scores_of_one(tmp_path, task, flags, dropout):
    arguments = [*flags_for(tmp_path, task, dropout), *flags.split()]
    assert launch(1, arguments, tmp_path) + launch(2, arguments, tmp_path) == [0, 0, 0]
    alone, leader, other = (load_file(tmp_path / f"state-{name}") for name in ("1-0", "2-0", "2-1"))
    torch.testing.assert_close(leader, other, atol=0, rtol=0)
    torch.testing.assert_close(leader, alone, atol=1e-4, rtol=1e-3)
    norms = [json.loads((tmp_path / f"norms-{size}-0").read_text()) for size in (1, 2)]
    assert norms[1] == pytest.approx(norms[0], rel=1e-3)
    one, two = sorted((tmp_path / "save").iterdir())
    for expected, found in zip(history(one), history(two), strict=True):
        assert found | {"seconds": 0} == pytest.approx(expected | {"seconds": 0}, rel=1e-3)
    assert RunFolder(one).summary().credits == RunFolder(two).summary().credits
    assert len(list(two.glob("events.*"))) == 1


@pytest.mark.parametrize("dying", [0, 1])
def test_one_death_ends_the_job(tmp_path, dying):
    codes = launch(2, flags_for(tmp_path, "qa", 0.1), tmp_path, dying)
    assert (codes[dying], codes[1 - dying]) == (-signal.SIGKILL, 2)


def test_accelerate_launches_an_evaluation_that_prints_once(cli, qa_model, tmp_path):
    flags = ["evaluate", "--model", qa_model, "--eval-dir", SAMPLE / "indomain_train", "--eval-datasets", "almanac"]
    flags += ["--json", "--sub-file", "s.csv", "--precision", "fp32", "--device", "cpu", "--save-dir"]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    launcher += ["--main_process_port", free_port(), "-m", "robustqa"]
    result = subprocess.run(list(map(str, [*launcher, *flags, tmp_path / "two"])), capture_output=True, text=True)
    assert result.stdout == cli(*flags, tmp_path / "one").out, result.stderr
    assert len({(tmp_path / name / "validation_s.csv").read_text() for name in ("one", "two")}) == 1
