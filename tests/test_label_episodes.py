"""Meta-training the classifier's encoder through its solver's head."""

import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from benchmarks.controls import train_or_resume
from benchmarks.labels.training import RECIPE
from benchmarks.shipping import ship
from robustqa import Classifier
from robustqa.heads import logistic
from robustqa.heads.settings import HeadSettings
from robustqa.tasks.classification.reading import examples_from_texts
from tests.tiny import history, labelled_texts, write_texts


@pytest.fixture
def sheet(plain_model):
    classifier = Classifier.from_pretrained(plain_model, solver="ridge", precision="fp32")
    learner, examples = classifier._start[1], examples_from_texts(*labelled_texts(20))
    learner.prepare_for(examples, generated=True)
    learner.add_generator(HeadSettings())
    return learner.eval(), learner.task.features(examples)


def test_an_episode_is_a_sheet_with_its_names(sheet):
    (learner, features), named = sheet, 0
    for seed in range(20):
        episode = learner.task.episode(features, 18, 0, np.random.default_rng(seed))
        names, support = ([row for row in episode.first if row.is_name is own] for own in (True, False))
        assert not set(support) & set(episode.query) and len(support) + len(episode.query) <= 18
        assert {row.label for row in support} == {row.label for row in episode.query}
        assert [row.label for row in names] in ([], sorted({row.label for row in support}))
        named += bool(names)
    assert 10 < named < 20


def test_a_generated_head_beats_chance_and_a_wrong_support(sheet):
    learner, features = sheet
    rows = features.rows(range(len(features)))
    support, query = rows[:24], rows[24:]
    wrong = [type(row)(row.input_ids, row.type_ids, (row.label + 1) % 3) for row in support]
    right, other = (
        np.mean(learner(query, learner.write(own)).logits.argmax(1).numpy() == [row.label for row in query])
        for own in (support, wrong)
    )
    assert right > 0.7 and other < 0.3


def test_logistic_folds_are_separate_regressions(monkeypatch):
    monkeypatch.setattr(logistic, "_STEPS", 200)
    monkeypatch.setattr(logistic, "_ROWS_AT_ONCE", 7)
    torch.manual_seed(0)
    labels, folds = torch.arange(60) % 3, torch.arange(60) // 30
    vectors = 0.2 * torch.randn(60, 5) + 0.2 * torch.eye(5)[labels]
    *_, left_out = logistic.logistic_by_folds(vectors, torch.eye(3)[labels], torch.zeros(5, 3), folds, False)
    theirs = LogisticRegression(C=logistic._DEVIATION**2).fit(vectors[30:], labels[30:]).predict_proba(vectors[:30])
    np.testing.assert_allclose(left_out[:30].softmax(1), theirs, atol=0.03)


def test_the_control_sees_the_same_rows_and_either_run_ships(plain_model, tmp_path, rows_trained_on):
    for name, labels in {"a": ("water", "food"), "b": ("wet", "tasty", "hard")}.items():
        for split in ("train", "val"):
            write_texts(tmp_path / split / f"{name}.jsonl", *labelled_texts(8, split == "val", labels))
    flags = [*RECIPE.split(), "--model", plain_model, "--rank", 2, "--max-steps", 3, "--precision", "fp32"]
    for name in ("meta", "control"):
        assert (
            train_or_resume(name, tmp_path, [*flags, "--train-dir", tmp_path / "train", "--val-dir", tmp_path / "val"])
            == 0
        )
        assert sum("train/NLL" in line for line in history(tmp_path / f"{name}-01")) == 3
        ship(tmp_path / f"{name}-01", tmp_path / name, 0.5)
        assert json.loads((tmp_path / name / "config.json").read_text())["robustqa"]["options"]["middle_layer"]
        assert Classifier(tmp_path / name).fit(*labelled_texts(8)).score(*labelled_texts(8, 1)) > 0.6
    meta, control = (sorted(row.input_ids.tobytes() for row in rows) for rows in rows_trained_on.values())
    assert meta == control
