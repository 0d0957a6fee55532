"""`finetune FILE`, `predict`, and the page of `compare`."""

import csv
import io
import json
import re
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from robustqa import Reader
from robustqa.data.examples import Case
from robustqa.encoder.packed import PackedEncoder
from robustqa.errors import shell_word
from robustqa.reports.page import marked
from robustqa.tasks.classification.reading import examples_from_texts
from robustqa.training.adapting import holdout
from robustqa.training.adapting.holdout import deal_folds, split
from robustqa.training.runs.folder import RunFolder
from robustqa.training.settings import Recipe
from tests.test_checkpoints import FORMAT_2
from tests.tiny import labelled_texts, load, sample, write_csv

HEADER = ["question", "context", "answer"]
RIVERS = [["which?", f"{'bread ' * (n % 5)}river <script>salt {n}", "river"] for n in range(24)]


@pytest.fixture
def finetune(cli, qa_model, tmp_path):
    def call(rows, *flags):
        path = write_csv(tmp_path / "mine.csv", rows)
        result = cli("finetune", path, "--model", qa_model, "--save-dir", tmp_path, "--precision", "fp32", *flags)
        assert result.code == 0, result.err
        return result, RunFolder(max(tmp_path.glob("mine-*")))

    return call


def test_adapting_that_helps_is_kept(finetune, cli, tmp_path):
    result, folder = finetune([HEADER, *RIVERS, ["which?", "bread", "absent"]], "--lr", 0.02, "--only-changes")
    assert "row 26" in result.err
    assert "24 examples, by 3-fold cross-validation" in result.out
    assert "Adapting helped" in result.out
    assert not (folder.checkpoint / "model.safetensors").exists()
    assert Reader.from_pretrained(folder.path).answer("which?", "bread bread river <script>salt 77").text == "river"
    assert cli("finetune", "--resume", folder.path).code == 0
    (folder.path / "summary.json").unlink()
    assert "Adapting helped" in cli("finetune", "--resume", folder.path).out


def test_adapting_that_does_not_help_keeps_the_start(finetune, qa_model):
    start = Reader.from_pretrained(qa_model, precision="fp32")
    rows = [[each.question, each.context, start.answer(each.question, each.context).text] for each in sample()]
    result, folder = finetune([HEADER, *rows], "--lr", 0.5)
    assert "did not help, so the starting model is kept" in result.out
    assert folder.summary().best.step == 0
    torch.testing.assert_close(*(load_file(path / "model.safetensors") for path in (folder.checkpoint, qa_model)))


def test_one_passage_cannot_be_held_out(finetune, cli, tmp_path):
    result, folder = finetune([HEADER, RIVERS[0]])
    assert "None could be held out" in result.out
    assert folder.finished
    assert "has no scores" in cli("compare", folder.path, "--output", tmp_path / "page.html").err


def test_the_columns_choose_classification(finetune, cli, plain_model, tmp_path):
    texts, labels = labelled_texts(70, labels=("=1+1", "<b>", "007"))
    result, folder = finetune([["Label", "Review"], *zip(labels, texts, strict=True)], "--model", plain_model)
    assert "before (the majority class)" in result.out
    assert "42 examples, held out" in result.out
    assert folder.summary().last.scores.pooled["accuracy"] > 90
    lines = cli("predict", "--model", folder.path, tmp_path / "mine.csv").out.splitlines()
    assert json.loads(lines[0]) == {"id": "0", "label": "=1+1", "score": pytest.approx(0.8, abs=0.2)}
    cli("predict", "--model", folder.path, tmp_path / "mine.csv", "--output", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)][:3] == ["'=1+1", "<b>", "007"]
    cli("compare", folder.path, "--output", tmp_path / "page.html")
    assert '<th scope="col">&lt;b&gt;</th>' in (tmp_path / "page.html").read_text()


def test_no_held_out_passage_is_trained_on_and_each_trial_starts_afresh(qa_model, monkeypatch):
    learner, trained, starts = load(qa_model), [], []
    fit = holdout.fitted

    def spy(learner, name, examples, *rest, **named):
        trained.append({example.group for example in examples})
        starts.append(sum(float(weight.detach().sum()) for weight in learner.parameters()))
        return fit(learner, name, examples, *rest, **named)

    monkeypatch.setattr(holdout, "fitted", spy)
    trial = holdout.try_adapting(learner, "a", sample(), Recipe(mode="baseline", lr=0.1, train_layers=1, max_steps=2))
    assert sorted(example.id for example in trial.examples) == sorted(example.id for example in sample())
    held_out = [{example.group for example in sample()} - groups for groups in trained]
    owners = [next(n for n, groups in enumerate(held_out) if example.group in groups) for example in trial.examples]
    assert owners == sorted(owners)
    assert len(set(starts)) == 1


def test_every_fold_leaves_every_class_to_train_on():
    examples = examples_from_texts([str(n) for n in range(12)], [*"aaaaaaaaabbc"])
    for seed in range(9):
        for fold in deal_folds(examples, 3, seed):
            assert {example.label for example in split(examples, fold)[0]} == {"a", "b", "c"}


def test_the_time_budget_shortens_the_schedule(finetune, monkeypatch):
    clock = count()
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    _, folder = finetune([HEADER, *RIVERS], "--lr", 0.02, "--max-steps", 10_000, "--time-budget", 300)
    assert 200 < folder.summary().seconds <= 320


def test_the_time_budget_also_bounds_the_rows_that_a_head_starts_from(finetune, plain_model, monkeypatch):
    encoded, forward = [], PackedEncoder.forward
    monkeypatch.setattr(PackedEncoder, "forward", lambda self, rows: encoded.extend(rows) or forward(self, rows))
    monkeypatch.setattr("time.monotonic", lambda: len(encoded))  # a second for each row
    rows = [["text", "label"], *zip(*labelled_texts(400), strict=True)]
    finetune(rows, "--model", plain_model, "--time-budget", 600)
    assert 450 < len(encoded) <= 650


def test_predict_reads_a_file_a_pipe_or_one_question(cli, qa_model, tmp_path, monkeypatch):
    monkeypatch.setattr("robustqa.runtime.predicting._EXAMPLES_AT_ONCE", 2)
    rows = [[f"id{9 - n}", "null", f"北京\u2028 river\r\n  bread {'salt ' * n * 30}"] for n in range(5)]
    path = write_csv(tmp_path / "a.csv", [["ID", "question", "context"], *rows])
    predict = ["predict", "--model", qa_model, "--precision", "fp32"]
    out = cli(*predict, path).out
    lines = [json.loads(line) for line in out.splitlines()]
    for line, (key, _, context) in zip(lines, rows, strict=True):
        assert list(line) == ["id", "answer", "start", "end", "score"]
        assert (line["id"], line["answer"]) == (key, context[line["start"] : line["end"]])
    for content, expected in ((path.read_bytes(), out), (b"", "")):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert cli(*predict).out == expected
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"question,context\na,b\nc, \n")))
    result = cli(*predict, "-")
    assert (result.code, result.out) == (2, "")
    assert "standard input: row 3: context" in result.err
    (tmp_path / "passage.txt").write_bytes(rows[0][2].encode("utf-16"))
    for passage in (["--context", rows[0][2]], ["--context-file", tmp_path / "passage.txt"]):
        one = json.loads(cli(*predict, "--question", "null", *passage, "--top-k", 2).out)
        assert one["answer"] == one["candidates"][0]["answer"] == lines[0]["answer"]


def test_evaluate_takes_a_file(cli, tmp_path):
    path = write_csv(tmp_path / "a.csv", [["text", "label"], ["river lake", "water"], ["bread salt", "unknown"]])
    result = cli("evaluate", path, "--model", FORMAT_2, "--save-dir", tmp_path, "--json")
    assert json.loads(result.out)["accuracy"] == 50
    assert "1 examples count as errors" in result.err


def test_the_page_keeps_markup_as_text_and_needs_no_network(finetune, cli, tmp_path):
    runs = [finetune([HEADER, *RIVERS], "--max-steps", steps)[1].path for steps in (1, 2)]
    assert cli("compare", *runs, "--output", tmp_path / "page.html").code == 0
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page
    assert "&lt;" in page
    assert '<mark class="gold' in page
    assert page.count("src=") == page.count('src="data:image/svg') == 2


def test_overlapping_spans_are_marked():
    case = Case(text="abcdef", gold="", predicted="", gold_span=(1, 4), predicted_span=(3, 6))
    assert marked(case) == [("a", ""), ("bc", "gold"), ("d", "gold predicted"), ("ef", "predicted")]


def test_a_budget_with_no_time_for_a_step_gives_no_verdict_and_claims_no_training(finetune):
    result, folder = finetune([HEADER, *RIVERS], "--time-budget", 1e-9)
    assert "left no time to train" in result.out
    assert not re.search("Adapting|has had|chance", result.out + result.err)
    assert folder.finished


@pytest.mark.parametrize(("platform", "expected"), [("linux", "'my runs/a'"), ("win32", '"my runs/a"')])
def test_a_printed_path_is_quoted_for_the_systems_shell(monkeypatch, platform, expected):
    monkeypatch.setattr("robustqa.errors.sys", SimpleNamespace(platform=platform))
    assert (shell_word(Path("my runs/a")), shell_word(Path("save/a-01"))) == (expected, "save/a-01")
