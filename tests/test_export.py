import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import robustqa
from robustqa import Classifier, InputError, Reader
from robustqa.api.predictors import Loaded
from robustqa.runtime.exported import Exported
from robustqa.training.exporting.checking import check
from robustqa.training.exporting.quantising import weight_in_bytes
from tests.test_checkpoints import FORMAT_1, FORMAT_2, FORMAT_3
from tests.test_reader import ROWS
from tests.tiny import labelled_texts, load, orders, sample, save_tiny_model, write_csv


def test_a_plain_reader_runs_in_stock_transformers(cli, qa_model, tmp_path):
    result = cli("export", "--model", qa_model, "--output", tmp_path, "--format", "transformers")
    assert "answers agree" in result.out
    _, report = AutoModelForQuestionAnswering.from_pretrained(tmp_path / "transformers", output_loading_info=True)
    assert not report["missing_keys"]
    assert "already exists" in cli("export", "--model", qa_model, "--output", tmp_path).err


def test_a_generated_span_head_goes_to_onnx_alone(cli, tmp_path):
    assert cli("export", "--model", FORMAT_1, "--output", tmp_path, "--format", "transformers").code == 2
    result = cli("export", "--model", FORMAT_1, "--output", tmp_path)
    assert "transformers: not written" in result.out
    assert [path.name for path in tmp_path.iterdir()] == ["onnx"]


def test_an_unknown_head_is_not_exported(cli, tmp_path):
    result = cli("export", "--model", FORMAT_1, "--output", tmp_path, "--dataset", "nowhere")
    assert (result.code, list(tmp_path.iterdir())) == (2, [])
    assert "--dataset nowhere: the model has heads for" in result.err


def test_an_exported_classifier_runs_with_no_code_of_ours(cli, tmp_path):
    assert cli("export", "--model", FORMAT_2, "--output", tmp_path).code == 0
    folder, pairs = tmp_path / "onnx", [("river", "lake bridge river"), ("bread flour salt salt", "pump"), ("a", "b")]
    inputs = AutoTokenizer.from_pretrained(folder)(pairs, padding=True, return_token_type_ids=True, return_tensors="np")
    (logits,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, dict(inputs))
    original = Classifier.from_pretrained(FORMAT_2, precision="fp32")
    np.testing.assert_allclose(torch.tensor(logits).softmax(1), original.predict_proba(pairs), atol=1e-4)
    assert json.loads((folder / "robustqa.json").read_text())["labels"] == original.classes_.tolist()


@pytest.mark.parametrize("int8", [False, True])
def test_the_check_can_fail(qa_model, int8):
    other = load(qa_model)
    other.head.linear.weight.data *= 2
    with pytest.raises(InputError, match="logits differ"):
        check(load(qa_model), Loaded(other), sample()[:2], None, int8)


# As if only the export's requirements were installed.
ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["robustqa", "torch", "transformers", "pydantic", "sklearn", "onnx", "scipy"]))
sys.argv = sys.argv[1:]
sys.path.insert(0, sys.argv[0].removesuffix("predict.py"))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def rounded(text):
    return [json.loads(line, parse_float=lambda own: pytest.approx(float(own), abs=1e-4)) for line in text.splitlines()]


def fitted(task, tmp_path):
    """A model, and rows to predict, some of them longer than a window."""
    if task == "qa":  # it has an answer style
        return FORMAT_3, [{"id": each.id, "Question": each.question, "passage": each.context} for each in sample()[:6]]
    start = save_tiny_model(
        tmp_path / "start", {"fields": "roberta", "labels": "bert", "several": "electra"}[task], False
    )
    if task == "fields":
        rows, flags = orders(12), {}
        texts = [row["text"] for row in (*orders(4, 1), *orders(2, 2, filler=60))] + ["\u200b"]
    else:
        texts, labels = labelled_texts(4)
        labels = [[own, "food"] for own in labels] if task == "several" else labels
        rows, flags = [{"text": a, "label": b} for a, b in zip(texts, labels, strict=True)], {"solver": "ridge"}
        texts = [*labelled_texts(2, 1)[0], "river [SEP] salt " * 40]
    (tmp_path / "mine.json").write_text(json.dumps(rows))
    run = robustqa.finetune(tmp_path / "mine.json", model=start, save_dir=tmp_path, precision="fp32", **flags)
    return run.path, [{"text": text} for text in texts]


@pytest.mark.parametrize("task", ["qa", "fields", "labels", "several"])
def test_an_export_prints_what_predict_prints(cli, tmp_path, task):
    (model, rows), file = fitted(task, tmp_path), tmp_path / "rows.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8-sig")
    result = cli("export", "--model", model, "--output", tmp_path / "out", "--format", "onnx")
    assert ("the packaged sample" if task == "qa" else "mine.json") in result.out, result.err
    wanted = rounded(cli("predict", file, "--model", model, "--precision", "fp32", "--top-k", 2).out)
    command = [sys.executable, "-c", ALONE, tmp_path / "out" / "onnx" / "predict.py", file, "--top-k", "2"]
    alone = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert len(wanted) == len(rows) and list(map(json.loads, alone.stdout.splitlines())) == wanted, alone.stderr
    assert cli("predict", file, "--model", tmp_path / "out", "--top-k", 2).out == alone.stdout
    export = Exported(tmp_path / "out" / "onnx")
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(lambda _: list(export.predict(rows, 2)), range(12))) == [wanted] * 12
    file.write_text(f"{json.dumps(rows[0])}\n\n{{}}\n")
    alone = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert alone.returncode == 2 and alone.stderr.count("\n") == 1 and "rows.jsonl: line 3: no " in alone.stderr


def test_int8_is_close_and_the_same_in_any_batch(cli, tmp_path):
    model, rows = fitted("labels", tmp_path)
    assert "answers agree" in robustqa.export(model=model, output=tmp_path / "out", int8=True)
    export = Exported(tmp_path / "out" / "onnx")
    together = list(export.predict(rows))
    assert [pytest.approx(next(export.predict([row]))["score"], abs=1e-3) for row in rows] == [
        own["score"] for own in together
    ]
    file = write_csv(tmp_path / "rows.csv", [["text"], *([row["text"]] for row in rows)])
    wanted = robustqa.predict(file, model=model, precision="fp32")
    assert [own["score"] for own in together] == pytest.approx([own["score"] for own in wanted], abs=0.1)
    for command, cause in {
        ("predict", file, "--why", 1): "--why: not with an export",
        ("predict", file, "--task", "qa"): "error",
        ("finetune", tmp_path / "mine.json"): "an export, which only",
    }.items():
        result = cli(*command, "--model", tmp_path / "out")
        assert result.code == 2 and cause in result.err
    (tmp_path / "out" / "onnx" / "model.onnx").write_text("damaged")
    assert "cannot load the export" in cli("predict", file, "--model", tmp_path / "out").err


def test_int8_weights_cannot_overflow_16_bits():
    torch.manual_seed(0)
    weight = torch.randn(50, 64) + 1
    steps, scales = weight_in_bytes(weight)
    assert 255 * steps.int().view(50, 32, 2).sum(2).abs().max() < 2**15
    assert ((steps * scales - weight).abs() <= 0.501 * scales).all()


def test_only_what_changed_is_saved_and_a_changed_base_is_refused(qa_model, tmp_path):
    base = shutil.copytree(qa_model, tmp_path / "base")
    reader = Reader.from_pretrained(base, precision="fp32").adapt(ROWS, lr=0.01, train_layers=1)
    reader.save_pretrained(tmp_path / "saved")
    reader.save_pretrained(tmp_path / "saved", only_changes=True)
    names = load_file(tmp_path / "saved" / "robustqa.safetensors")
    assert all("layer.2." in name or name.startswith("head.linear") for name in names)
    assert not (tmp_path / "saved" / "model.safetensors").exists()
    again = Reader.from_pretrained(tmp_path / "saved", precision="fp32")
    again.save_pretrained(tmp_path / "again", only_changes=True)
    again.save_pretrained(tmp_path / "whole")
    for name in ("again", "whole"):
        assert Reader.from_pretrained(tmp_path / name, precision="fp32").answer_batch(ROWS) == reader.answer_batch(ROWS)
    with pytest.raises(InputError, match="stays elsewhere"):
        reader.save_pretrained(base, only_changes=True)
    save_tiny_model(base, "bert")
    with pytest.raises(InputError, match="gone or has changed"):
        Reader.from_pretrained(tmp_path / "saved")
