"""The root scripts, the shell scripts, and each way in which the root's evaluate.py hides the `evaluate` package."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest

from tests.tiny import ROOT, SAMPLE, SOURCES, TARGETS


def call(*command, cwd=ROOT, code=0):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run([str(part) for part in command], cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == code, result.stderr
    return result


@pytest.mark.parametrize("way_in", [["evaluate.py"], ["train.py", "--do-eval"], ["-m", "robustqa", "evaluate"]])
def test_scoring_works_from_the_root(qa_model, tmp_path, way_in):
    flags = [
        "--model",
        qa_model,
        "--save-dir",
        tmp_path,
        "--eval-dir",
        SAMPLE / "oodomain_val",
        "--eval-datasets",
        TARGETS,
    ]
    assert "pooled" in call(sys.executable, *way_in, *flags).stdout
    assert json.loads((tmp_path / "scores_validation.json").read_text())["counts"] == {"repairs": 15, "recipes": 15}


def test_finetune_py(qa_model, tmp_path):
    flags = [
        "--model",
        qa_model,
        "--save-dir",
        tmp_path,
        "--data-dir",
        SAMPLE,
        "--train-datasets",
        TARGETS,
        "--max-steps",
        1,
    ]
    assert "mode multi" in call(sys.executable, "finetune.py", *flags).stdout


def test_a_notebook_in_the_root_gets_the_real_packages():
    call(sys.executable, "-c", "import evaluate, evaluate.module, datasets; evaluate.Metric; datasets.Dataset")


def test_so_does_pytest():
    import evaluate

    assert Path(evaluate.__file__).name == "__init__.py"
    assert not (ROOT / "datasets" / "__init__.py").exists()


@pytest.fixture
def checkout(tmp_path):
    """The scripts in a checkout of their own, with a `robustqa` that prints its arguments."""
    root = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", root / "scripts")
    (root / ".venv" / "bin").mkdir(parents=True)
    (root / ".venv" / "bin" / "robustqa").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (root / ".venv" / "bin" / "robustqa").chmod(0o755)
    for age, name in enumerate(["z-old", "a-new"]):
        (root / "save" / name / "checkpoint").mkdir(parents=True)
        (config := root / "save" / name / "checkpoint" / "config.json").touch()
        os.utime(config, (age + 1, age + 1))
    return root


@pytest.mark.parametrize(
    ("script", "command", "expected"),
    [
        ("train", "train", {"--save-dir": "save"}),
        ("finetune", "finetune", {"--save-dir": "save"}),
        ("compare", "experiment", {"--save-dir": "save"}),
        ("eval", "evaluate", {"--save-dir": "save/a-new", "--eval-split": "val"}),
        ("submit", "evaluate", {"--save-dir": "save/a-new", "--sub-file": "submission.csv"}),
    ],
)
def test_scripts_pass_flags_on_from_any_folder(checkout, tmp_path, script, command, expected):
    first, *rest = call(checkout / "scripts" / f"{script}.sh", "--run-name", "a b", cwd=tmp_path).stdout.splitlines()
    flags = {name: value.removeprefix(f"{checkout}/") for name, value in zip(rest[::2], rest[1::2], strict=True)}
    assert (first, flags) == (command, expected | {"--data-dir": "datasets", "--run-name": "a b"})


def test_scripts_add_nothing_to_resume(checkout):
    assert call(checkout / "scripts" / "train.sh", "--resume", "x").stdout.split() == ["train", "--resume", "x"]


def test_compare_sh_prints_one_table_of_the_four_systems(qa_model, tmp_path):
    flags = ["--model", qa_model, "--data-dir", SAMPLE, "--train-datasets", SOURCES, "--finetune-datasets", TARGETS]
    flags += ["--save-dir", "runs", "--max-steps", 1, "--inner-steps", 1, "--probe-episodes", 0]
    lines = call(ROOT / "scripts" / "compare.sh", *flags, cwd=tmp_path).stdout.splitlines()
    systems = ["baseline", "single", "multi", "large"]
    assert [line.split("|")[1].strip() for line in lines[2:6]] == [f"{name}-finetuned-01" for name in systems]
    settings = json.loads((tmp_path / "runs" / "large-finetuned-01" / "settings.json").read_text())["settings"]
    assert (settings["projection_layers"], Path(settings["model"]).parent.name) == (6, "large-01")


def test_the_package_imports_only_what_its_dependencies_bring():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    def names(requirements):
        return {re.match(r"[\w.-]+", line).group().lower().replace("_", "-") for line in requirements}

    declared = names(project["dependencies"])
    optional = names(line for extra, own in project["optional-dependencies"].items() if extra != "dev" for line in own)
    brought = names(line for name in declared | optional for line in requires(name) or [] if "extra ==" not in line)
    nodes = [node for path in (ROOT / "robustqa").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    imported = {module.partition(".")[0] for module in modules}
    owners = packages_distributions()
    used = names(owners[module][0] for module in imported - sys.stdlib_module_names - {"robustqa"})
    assert declared <= used | {"tensorboard"}  # which torch imports for us
    assert used <= declared | brought | optional


def test_compare_writes_its_page_without_matplotlib(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = cli("compare", ROOT / "tests/formats/run-3", "--output", tmp_path / "page.html")
    assert (result.code, "pip install matplotlib" in result.err) == (0, True)
    assert "The curves need matplotlib" in (tmp_path / "page.html").read_text()


def test_setup_names_a_python_that_is_too_old(checkout, tmp_path, monkeypatch):
    for name in ("requirements.txt", "pyproject.toml"):
        (checkout / name).touch()
    (old := tmp_path / "old").write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 9); $2"\n'
    )
    old.chmod(0o755)
    monkeypatch.setenv("PYTHON", str(old))
    assert "needs Python 3.11 or later, and this is 3.9" in call(checkout / "scripts" / "setup.sh", code=1).stderr


def test_one_refusal_names_all_that_documents_need(cli, tmp_path, monkeypatch):
    for name in ("bm25s", "docx"):
        monkeypatch.setitem(sys.modules, name, None)
    (tmp_path / "a.txt").write_text("Lena sings in Ghent")
    assert "pip install bm25s python-docx`" in cli("ask", "Where?", tmp_path).err
