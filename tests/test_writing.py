"""The one writer, and the commands that must not destroy what they read."""

import os
import resource
import shutil
import signal

import pytest
import torch

from benchmarks.survival import start
from robustqa.cli.main import main
from robustqa.data.files.json_files import write_json
from robustqa.data.files.writing import staged
from robustqa.errors import InputError
from tests.test_checkpoints import FORMAT_1, FORMAT_3
from tests.tiny import write_csv


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("link", ["same", "symbolic", "hard"])
@pytest.mark.parametrize(
    "arguments",
    [
        "predict {input} --output {output}",
        "predict --question Who? --context-file {input} --output {output}",
        "predict --question Who? --context-file {input} --encoding utf-8 --output {output}",
        "predict - --output {output}",
        "evaluate {input} --sub-file a.csv --save-dir {folder}",
    ],
)
def test_no_command_writes_over_its_input(cli, qa_model, tmp_path, monkeypatch, arguments, link):
    monkeypatch.setattr("robustqa.training.checkpoint.load_learner", lambda *_: pytest.fail("a model was loaded"))
    output = tmp_path / "test_a.csv"
    source = write_csv(output if link == "same" else tmp_path / "in.csv", [["question", "context"], ["Who?", "Lena"]])
    if link != "same":
        (output.symlink_to if link == "symbolic" else output.hardlink_to)(source)
    before = source.read_bytes()
    with source.open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        result = cli(*arguments.format(input=source, output=output, folder=tmp_path).split(), "--model", qa_model)
    assert (result.code, len(result.err.splitlines()), source.read_bytes()) == (2, 1, before)
    assert "an input of this command" in result.err


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("predict --question Who? --context Lena --model {run}", "checkpoint/model.safetensors"),
        ("predict --question Who? --context Lena --model {run}", "checkpoint/config.json"),
        ("compare {run}", "summary.json"),
        ("compare {run}", "metrics.jsonl"),
    ],
)
def test_models_and_runs_are_inputs_too(cli, tmp_path, arguments, name):
    run = shutil.copytree(FORMAT_3, tmp_path / "run")
    assert cli(*arguments.format(run=run).split(), "--output", run / name).code == 2
    assert (run / name).read_bytes() == (FORMAT_3 / name).read_bytes()


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(InputError, match="a: cannot write: full"), staged(path) as new:
        new.write_text("half")
        raise OSError("full")
    assert (names_in(tmp_path), path.read_text()) == (["a"], "old")


def with_a_small_disk(arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
    raise SystemExit(main(arguments))


def test_a_full_disk_does_not_truncate_the_page(tmp_path):
    (page := tmp_path / "page.html").write_text("old")
    process = start(with_a_small_disk, ["compare", str(FORMAT_1), "--output", str(page)])
    process.join()
    assert (process.exitcode, names_in(tmp_path), page.read_text()) == (2, ["page.html"], "old")


def killed_in_the_onnx_export(arguments):
    torch.onnx.export = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
    main(arguments)


def test_a_killed_export_runs_again_and_its_remains_go(cli, qa_model, tmp_path):
    arguments = ["export", "--model", str(qa_model), "--output", str(tmp_path)]
    process = start(killed_in_the_onnx_export, arguments)
    process.join()
    assert (process.exitcode, len(names_in(tmp_path))) == (-signal.SIGKILL, 2)
    assert cli(*arguments, "--format", "transformers").code == 0
    assert names_in(tmp_path) == ["transformers"]


def test_a_live_writer_and_a_users_folder_are_not_swept_away(tmp_path):
    (tmp_path / ".partial-mine").mkdir()
    with staged(tmp_path / "a") as new:
        new.write_text("a")
        write_json(tmp_path / "b", 1)
    assert names_in(tmp_path) == [".partial-mine", "a", "b"]


def test_a_link_is_written_through_and_a_pipe_is_written_to(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    write_json(tmp_path / "link", 1)
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "file").read_text()) == (True, "1\n")
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_json(pipe, 2)
        assert (reader.read(), pipe.is_fifo()) == ("2\n", True)
