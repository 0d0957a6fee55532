"""Bad input gives one line and exit code 2, before any model loads and with nothing left behind."""

import json
import shutil
import subprocess
import sys

import pytest

from robustqa.tasks.qa.download import write_squad
from tests.tiny import SAMPLE, SOURCES, TARGETS, sample


@pytest.fixture
def refusal(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("robustqa.training.checkpoint.load_learner", lambda *_: pytest.fail("a model was loaded"))
    shutil.copytree(SAMPLE, "datasets")

    def call(*arguments):
        result = cli(*arguments)
        assert (result.code, result.out, len(result.err.splitlines())) == (2, "", 1), result.err
        assert not (tmp_path / "save").exists()
        return result.err

    return call


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "no command"),
        ("fit", "unknown command 'fit'"),
        ("train --nonsense", "--nonsense"),
        ("train --lr", "--lr"),
        ("train --lr fast", "--lr fast"),
        ("train --lr nan", "--lr nan"),
        ("train --lr 0", "greater than 0"),
        ("train --batch-size 0", "--batch-size 0"),
        ("train --seed -1", "--seed -1"),
        ("train --mode both", "'baseline', 'single', 'multi' or 'fine'"),
        ("train --preset huge", "'cpu'"),
        ("train --task poetry", "--task poetry"),
        ("train --run-name a/b", "not a path"),
        ("train --max-length 64 --stride 64", "--stride 64"),
        ("train --stride 400", "--stride 400"),
        ("train --train-datasets squad,,newsqa", "--train-datasets"),
        ("train --train-dir nowhere", "nowhere: no such data folder; `robustqa download`"),
        ("train --train-datasets almanak", "unknown dataset 'almanak'; the folder holds almanac.json, bulletin.json"),
        (f"train --train-datasets {SOURCES} --model ./typo", "./typo: no such model folder"),
        (f"train --train-datasets {SOURCES} --model save/typo-01", "no such model folder"),
        (f"train --train-datasets {SOURCES} --model datasets", "not a checkpoint"),
        (f"train --train-datasets {SOURCES} --save-dir datasets/README.md/x", "not a folder"),
        (f"train --train-datasets {SOURCES} --do-train --do-eval", "unknown dataset 'race'"),
        (f"finetune --train-datasets {TARGETS} --train-dir datasets/oodomain_test", "'repairs-16-1' has no label"),
        (f"finetune --train-datasets {TARGETS} --val-dir datasets/oodomain_test", "validation needs labels"),
        (f"experiment --train-datasets {SOURCES}", "unknown dataset 'race'"),
        ("experiment --mode single", "--mode"),
        ("train --resume datasets", "not a run folder"),
        ("train --resume datasets --lr 1", "--lr: --resume takes every setting"),
        (f"evaluate --eval-datasets {TARGETS}", "save: no such model folder"),
        ("evaluate --decoder best", "'correct' or 'starter'"),
        ("evaluate --sub-file ../x.csv", "not a path"),
        ("train --preset zeta --task qa", "--preset zeta: not for the task qa"),
        ("train --preset zeta", "glue_train: no such data folder"),
        ("train --task classification --stride 5", "--stride: not for the task classification"),
        ("train --task qa --triplet-weight 0.5", "--triplet-weight: not for the task qa"),
        ("train --mlp-init prototype --projection-layers 1", "--projection-layers 2"),
        ("finetune missing.csv", "missing.csv: No such file"),
        ("finetune datasets/oodomain_test", "oodomain_test: there is no document that can be read; datasets/"),
        ("finetune --time-budget 5", "only with a FILE"),
        ("finetune x.csv --encoding klingon", "--encoding klingon"),
        ("predict --question Who?", "context: the text is empty"),
        ("predict --question Who? --context-file missing.txt", "missing.txt: No such file"),
        ("predict x.csv --question Who? --context Lena", "not both"),
        ("predict datasets/oodomain_test/repairs.json --output datasets", "a folder"),
        ("predict --question Who? --context Lena --output a.parquet", "cannot write .parquet here"),
        (f"evaluate --eval-datasets {TARGETS} --sub-file a.xls", "cannot write .xls here"),
        ("compare datasets --output a.pdf", "end the name in .html"),
        ("export", "--model"),
        ("benchmark", "robustqa download --task classification"),
        ("analyse", "rating_books: no such task"),
        ("compare datasets", "not a run folder"),
    ],
)
def test_wrong_flags(refusal, arguments, expected):
    assert expected in refusal(*arguments.split())


def one_question(**changes):
    question = {"id": "q", "question": "Who?", "answers": [{"text": "Lena", "answer_start": 0}]} | changes
    return json.dumps({"data": [{"paragraphs": [{"context": "Lena sings", "qas": [question]}]}]}).encode()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "the file is empty"),
        (b'{"data":\n [{"paragraphs"', "line 2"),
        (b'{"data": "caf\xe9"}', "data: expected a list"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[" + b"1" * 5000 + b"]", "digits"),
        (b"{}", "row 1: no fields"),
        (b'{"data": []}', "no examples"),
        (one_question(question=" "), "data[0].paragraphs[0], question 1: question: the text is empty"),
        (one_question(question="\ud800"), "question 1: question: not valid Unicode"),
        (
            one_question(answers=[{"text": "Lena", "answer_start": "x"}]),
            "question 1: answer_start: expected a whole number",
        ),
        (one_question(answers=[{"text": "Otto"}]), "no example has a label that"),
        (one_question(), "two or more passages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_files(refusal, tmp_path, content, expected):
    (tmp_path / "datasets" / "indomain_train" / "almanac.json").write_bytes(content)
    line = refusal("train", "--train-datasets", SOURCES)
    assert "indomain_train/almanac" in line
    assert expected in line


def test_a_submission_needs_unique_ids(refusal, tmp_path):
    write_squad(tmp_path / "datasets" / "oodomain_test" / "copy", sample("repairs", "oodomain_test"))
    assert "'repairs-16-1' is already used" in refusal(
        "evaluate", "--eval-datasets", "repairs,copy", "--sub-file", "s.csv"
    )


def test_half_labelled_data_is_not_scored(refusal, tmp_path):
    write_squad(tmp_path / "datasets" / "oodomain_test" / "half", sample("repairs", "oodomain_test") + sample())
    assert "9 of 36" in refusal("evaluate", "--eval-datasets", "half")


def test_refusing_and_helping_need_no_torch(tmp_path):
    program = """
import contextlib, sys
from robustqa.cli.main import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert main(["train"]) == main(["evaluate"]) == main(["experiment"]) == 2
assert not {"torch", "transformers", "datasets"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "--sub-file" in result.stdout
