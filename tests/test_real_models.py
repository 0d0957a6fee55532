"""A few checks on public checkpoints, where tiny random models prove nothing."""

import json
import subprocess
import sys
import zipfile

import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from robustqa import InputError, Reader
from robustqa.encoder.hardware import Hardware
from robustqa.tasks.qa.metrics import f1
from robustqa.tasks.qa.spec import SQUAD_MODEL
from tests.tiny import ROOT, SAMPLE, sample, save_tiny_model

pytestmark = pytest.mark.real_model


def test_the_public_checkpoint_scores_as_it_should(cli, real_data, tmp_path):
    result = cli(
        "evaluate",
        "--model",
        SQUAD_MODEL,
        "--eval-dir",
        real_data / "qa" / "oodomain_val",
        "--eval-datasets",
        "relation_extraction",  # a thirtieth of the folder's tokens
        "--save-dir",
        tmp_path,
        "--json",
    )
    scores = json.loads(result.out)
    assert (scores["EM"], scores["F1"]) == (pytest.approx(58.6, abs=2), pytest.approx(75.2, abs=1.5))


@pytest.mark.parametrize("model", [SQUAD_MODEL, "deepset/tinyroberta-squad2"])
def test_answers_are_right_in_both_precisions_alone_and_in_a_batch(model):
    rows = [{"question": example.question, "context": example.context} for example in sample()[:9]]
    filler = "The weather was mild and nothing else happened that day. " * 60
    rows.append({"question": "Where does Lena sing?", "context": f"{filler}Lena sings in Ghent"})
    answers = []
    for precision in {"fp32", Hardware.choose().precision}:  # emulated bf16 would take minutes
        reader = Reader.from_pretrained(model, precision=precision)
        answers.append([span.text for span in reader.answer_batch(rows)])
        answers.append([reader.answer(**row).text for row in rows])
    assert all(texts == answers[0] for texts in answers)
    assert (answers[0][0], answers[0][1], answers[0][-1]) == ("1874", "grey granite", "Ghent")


def test_a_starter_checkpoint_loads_as_it_is(tmp_path):
    model = AutoModelForQuestionAnswering.from_pretrained(SQUAD_MODEL)
    model.config.save_pretrained(tmp_path / "checkpoint")
    torch.save(model.state_dict(), tmp_path / "checkpoint" / "pytorch_model.bin")
    assert Reader.from_pretrained(tmp_path).answer("Where does Lena sing?", "Lena sings in Ghent").text == "Ghent"


def test_the_starters_tokenizer_is_not_forced_on_another_vocabulary(tmp_path):
    save_tiny_model(tmp_path)
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match=f"has {len(AutoTokenizer.from_pretrained(SQUAD_MODEL))} tokens"):
        Reader.from_pretrained(tmp_path)


def test_adapting_to_the_sample_raises_its_validation_score():
    reader, held_out = Reader.from_pretrained(SQUAD_MODEL), sample("recipes", "oodomain_val")

    def score():
        return sum(f1(reader.answer(each.question, each.context).text, [each.answers[0].text]) for each in held_out)

    before = score()
    reader.adapt(SAMPLE / "oodomain_train" / "recipes.json", num_epochs=3)
    assert score() - before > 0.1 * len(held_out)


def test_a_built_wheel_runs_the_demonstration_outside_the_checkout(qa_model, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    # `python -m` looks in the current folder first, so this is the wheel's copy of the package.
    command = [sys.executable, "-m", "robustqa", "demo", "--model", qa_model]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "not a benchmark" in result.stdout
    folder = tmp_path / "save" / "demo-finetuned-01"
    assert json.loads((folder / "settings.json").read_text())["settings"]["data_dir"].startswith(str(tmp_path))
    assert len((folder / "test_submission.csv").read_text().splitlines()) == 19
