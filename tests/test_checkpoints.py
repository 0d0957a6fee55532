import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForQuestionAnswering

from robustqa import Classifier, Extractor, InputError, Reader
from robustqa.training.checkpoint import save_learner
from robustqa.training.runs.folder import RunFolder
from tests.tiny import (
    ROOT,
    SAMPLE,
    TARGETS,
    all_rows,
    byte_pairs,
    history,
    labelled_texts,
    load,
    sample,
    save_tiny_model,
    write_texts,
)

FORMAT_1 = ROOT / "tests" / "formats" / "run-1"
FORMAT_2 = ROOT / "tests" / "formats" / "run-2"
FORMAT_4 = ROOT / "tests" / "formats" / "run-4"
UNFINISHED = ROOT / "tests" / "formats" / "run-3-unfinished"
FORMAT_3 = ROOT / "tests" / "formats" / "run-3"


def test_a_run_of_format_1_still_opens_with_the_same_scores(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "robustqa.runtime.qa.decoding.splits_word", lambda *_: False
    )  # its scores let a span split a word
    flags = ["--data-dir", SAMPLE, "--eval-split", "val", "--eval-datasets", TARGETS, "--precision", "fp32", "--json"]
    result = cli("evaluate", "--model", FORMAT_1, "--save-dir", tmp_path, *flags)
    saved = RunFolder(FORMAT_1).summary().best.scores
    assert saved.pooled["F1"] > 25
    for name, scores in json.loads(result.out)["datasets"].items():
        assert scores["F1"] == pytest.approx(saved.datasets[name]["F1"])
    assert "+0.0 (+0.0 to +0.0)" in cli("compare", FORMAT_1, FORMAT_1, "--output", tmp_path / "page.html").out
    assert "did not record its errors" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("run", [FORMAT_2, FORMAT_4])
def test_classifiers_of_formats_2_and_4_still_open_with_the_same_scores(cli, tmp_path, run):
    write_texts(tmp_path / "topics.jsonl", *labelled_texts(10, 1))
    flags = ["--model", run, "--save-dir", tmp_path, "--precision", "fp32", "--json"]
    scores = json.loads(cli("evaluate", tmp_path / "topics.jsonl", *flags).out)["datasets"]["topics"]
    assert scores == pytest.approx(RunFolder(run).summary().best.scores.datasets["topics"] | {"n": 30})


def test_a_run_of_format_3_still_opens_with_the_same_scores(cli, tmp_path):
    flags = ["--data-dir", SAMPLE, "--eval-split", "val", "--eval-datasets", TARGETS, "--precision", "fp32", "--json"]
    styled, bare = (
        json.loads(cli("evaluate", "--model", FORMAT_3, "--save-dir", tmp_path, *flags, *more).out)["F1"]
        for more in ([], ["--answer-style", "off"])
    )
    assert styled == pytest.approx(RunFolder(FORMAT_3).summary().best.scores.pooled["F1"])
    assert styled != pytest.approx(bare)


def test_a_run_that_the_last_release_left_unfinished_ends_as_it_would_have(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)  # the fixture's paths are relative to it
    folder = shutil.copytree(UNFINISHED, tmp_path / "run")
    assert cli("finetune", "--resume", folder).code == 0
    expected = map(json.loads, (folder / "metrics_when_finished.jsonl").read_text().splitlines())
    for found, line in zip(history(folder), expected, strict=True):
        assert found | {"seconds": 0} == pytest.approx(line | {"seconds": 0}, rel=1e-4)


@pytest.mark.parametrize("run", [FORMAT_1, FORMAT_2])
def test_migration_keeps_every_weight(tmp_path, run):
    (Reader if run == FORMAT_1 else Classifier).from_pretrained(run).save_pretrained(tmp_path)
    old, new = (load_file(folder / "robustqa.safetensors").values() for folder in (run / "checkpoint", tmp_path))
    assert sorted(weight.flatten().tolist() for weight in old) == sorted(weight.flatten().tolist() for weight in new)


@pytest.mark.parametrize("weights", [{"length": 1.0}, {"length": "long"}, [1.0]])
def test_a_damaged_style_is_refused_in_one_line(tmp_path, weights):
    folder = shutil.copytree(FORMAT_3 / "checkpoint", tmp_path / "copy")
    edit_manifest(folder, options={"style_weights": weights})
    with pytest.raises(InputError, match=rf"\A{folder}.*style_weights.*\Z"):
        Reader.from_pretrained(folder)


@pytest.mark.parametrize("model_type", ["distilbert", "roberta"])
def test_a_baseline_checkpoint_is_a_stock_one(tmp_path, model_type):
    learner = load(save_tiny_model(tmp_path / "start", model_type, span_head=False))
    learner.add_plain_head()
    save_learner(learner, tmp_path / "saved")
    row = all_rows(learner, sample())[0]
    stock = AutoModelForQuestionAnswering.from_pretrained(tmp_path / "saved")(torch.tensor(row.input_ids).long()[None])
    torch.testing.assert_close(stock.end_logits[0], learner([row], None).logits[:, 1], atol=1e-4, rtol=1e-4)
    assert {path.suffix for path in (tmp_path / "saved").iterdir()} == {".json", ".safetensors"}


def test_a_checkpoint_keeps_its_windows_but_not_the_faulty_decoder(qa_model, tmp_path):
    save_learner(load(qa_model, max_length=40, stride=7, decoder="starter"), tmp_path)
    task = load(tmp_path, max_answer_tokens=3).task
    assert (task.saved_options(), task.decoder) == ({"max_length": 40, "stride": 7, "max_answer_tokens": 3}, "correct")


def edit_manifest(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    config["robustqa"] |= changes
    (folder / "config.json").write_text(json.dumps(config))


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def drop_first_weight(path):
    save_file({name: weight.clone() for name, weight in sorted(load_file(path).items())[1:]}, path, {"format": "pt"})


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda folder: edit_manifest(folder, format=99), "format 99 is newer"),
        (lambda folder: edit_manifest(folder, task="classification"), "for the task 'classification'"),
        (lambda folder: halve(folder / "config.json"), "not valid JSON"),
        (lambda folder: halve(folder / "model.safetensors"), "cannot load"),
        (lambda folder: halve(folder / "robustqa.safetensors"), "cannot load"),
        (lambda folder: halve(folder / "tokenizer.json"), "cannot load"),
        (lambda folder: (folder / "robustqa.safetensors").unlink(), "robustqa.safetensors"),
        (lambda folder: drop_first_weight(folder / "model.safetensors"), "lacks 1 of the encoder's weights"),
        (lambda folder: drop_first_weight(folder / "robustqa.safetensors"), "does not match"),
        (lambda folder: byte_pairs().save_pretrained(folder), "tokens but the model has"),
    ],
)
def test_a_damaged_checkpoint_is_refused_in_one_line(tmp_path, damage, expected):
    folder = shutil.copytree(FORMAT_1 / "checkpoint", tmp_path / "copy")
    damage(folder)
    with pytest.raises(InputError, match=rf"\A{folder}.*{expected}.*\Z"):
        Reader.from_pretrained(folder)


def test_large_cannot_be_forced_on_a_small_projection(cli, tmp_path):
    flags = ["--data-dir", SAMPLE, "--train-datasets", TARGETS, "--save-dir", tmp_path / "save"]
    result = cli("finetune", "--model", FORMAT_1, "--preset", "large", *flags)
    assert result.code == 2
    assert "the checkpoint has 2" in result.err
    assert not (tmp_path / "save").exists()


def test_an_encoder_without_a_head_is_not_evaluated(cli, plain_model, tmp_path):
    result = cli(
        "evaluate", "--model", plain_model, "--data-dir", SAMPLE, "--eval-datasets", TARGETS, "--save-dir", tmp_path
    )
    assert result.code == 2
    assert "no trained output layer" in result.err


def test_format_4_of_a_solved_classifier_and_of_fields():
    formats = FORMAT_1.parent
    classifier = Classifier.from_pretrained(formats / "solved-4", precision="fp32")
    assert classifier.predict_proba(["river lake salt"])[0] == pytest.approx([0.0286, 0.0109, 0.9605], abs=1e-3)
    assert classifier.in_scope_score(["river lake salt"])[0] == pytest.approx(0.9626, abs=1e-3)
    extractor = Extractor.from_pretrained(formats / "fields-4", precision="fp32")
    (found,) = extractor.predict(["the 42 was for River Lake"])
    expected = {"amount": ("42", 0.9997), "place": ("River Lake", 0.9712)}
    for name, (text, score) in expected.items():
        assert (found[name][0].text, found[name][0].score) == (text, pytest.approx(score, abs=1e-3))
