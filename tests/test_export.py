import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from robustqa import Classifier, InputError, Reader
from robustqa.training.models.export import check
from tests.test_checkpoints import FORMAT_1, FORMAT_2
from tests.test_reader import ROWS
from tests.tiny import load, sample, save_tiny_model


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


def test_the_check_can_fail(qa_model):
    with pytest.raises(InputError, match="logits differ"):
        check(load(qa_model), lambda inputs: torch.zeros(*inputs["input_ids"].shape, 2), sample()[:2], None)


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
