"""The classifier that is solved for: names, calibration, many labels, scope and reasons, on a tiny model."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
import torch

import robustqa
from robustqa import Classifier, InputError
from robustqa.api.jobs.benchmark import BenchmarkSettings
from robustqa.api.recipes import resolve
from robustqa.api.settings import AdaptSettings
from robustqa.data import Layout
from robustqa.heads.ridge import names_prior
from robustqa.tasks.classification.spec import CLASSIFICATION, SENTENCE_ENCODER, SHIPPED_MODEL
from robustqa.tasks.spec import ENCODER
from tests.tiny import TOPICS, labelled_texts, write_csv, write_texts

CODES = ("c1", "c2", "c3")


@pytest.fixture
def classifier(plain_model):
    return Classifier.from_pretrained(plain_model, solver="ridge", precision="fp32")


@pytest.mark.parametrize(
    ("kind", "flags", "model", "solver"),
    [
        (AdaptSettings, {"seed": 1}, SHIPPED_MODEL, "ridge"),
        (AdaptSettings, {"model": SENTENCE_ENCODER}, SENTENCE_ENCODER, None),
        (AdaptSettings, {"preset": "cpu"}, ENCODER, None),
        (AdaptSettings, {"lr": 0.1}, ENCODER, None),
        (AdaptSettings, {"solver": "steps"}, ENCODER, "steps"),
        (BenchmarkSettings, {}, ENCODER, None),
    ],
)
def test_only_a_caller_who_names_no_recipe_gets_the_solver(kind, flags, model, solver):
    settings = resolve(kind, {"task": "classification", **flags})
    assert (settings.model, settings.solver, settings.max_steps) == (model, solver, 0 if solver == "ridge" else None)


def test_names_count_as_far_as_the_rows_bear_them_out():
    torch.manual_seed(0)
    names, targets = torch.eye(32)[:4], torch.eye(4).repeat(8, 1)
    vectors = 0.5 * targets @ names + 0.15 * torch.randn(32, 32)
    assert names_prior(vectors, targets, names).norm() > (names - names.mean(0)).norm()
    assert not names_prior(vectors, targets, names.roll(1, 0)).any()


def test_probabilities_are_as_sure_as_the_labels_allow(classifier):
    (texts, labels), (others, truth) = labelled_texts(150, 0, CODES), labelled_texts(100, 1, CODES)
    rng = np.random.default_rng(0)
    for noise in (0, 0.5):
        noisy, scored = (
            [rng.choice(CODES) if rng.random() < noise else own for own in side] for side in (labels, truth)
        )
        accuracy = classifier.fit(texts, noisy).score(others, scored)
        assert accuracy > 0.8 - 0.6 * noise
        assert classifier.predict_proba(others).max(1).mean() == pytest.approx(accuracy, abs=0.08)


def test_a_corrected_row_is_found_and_costs_no_pass_of_the_encoder(classifier):
    texts, labels = labelled_texts(30, 0, CODES)
    assert classifier.fit(texts, [*labels[:-1], "c1"]).mislabelled_[0] == len(texts) - 1
    passes = []
    classifier._learner.encoder.register_forward_hook(lambda _, given, __: passes.extend(given[0]))
    assert len(texts) - 1 not in classifier.fit([*texts, "salt"], [*labels, "c4"]).mislabelled_
    assert len(passes) == 1 and list(classifier.classes_) == [*CODES, "c4"]


def test_a_class_needs_only_a_description(classifier):
    texts = [f"This is about {name}: {words}." for name, words in TOPICS.items()]
    assert classifier.fit([], [], classes=TOPICS).predict(texts).tolist() == list(TOPICS)
    classifier.fit(*labelled_texts(2, 0, ("water", "food")), classes=TOPICS)
    assert classifier.predict(texts[2:]).tolist() == ["tools"]
    for classes, cause in ((["one"], "two or more"), (CODES, "a name in words"), ([None, "a"], "missing")):
        with pytest.raises(InputError, match=cause):
            classifier.fit([], [], classes=classes)


def test_the_end_of_a_long_text_is_read(classifier, caplog):
    texts, labels = labelled_texts(10, 0, CODES)
    long = [f"{'the ' * 64}{text}" for text in texts]
    assert len({tuple(own) for own in classifier.fit(long, labels).predict_proba(long).round(5)}) > 20
    assert "cut" not in caplog.text


def test_scope_and_neighbours_survive_saving_and_reach_the_command(classifier, cli, tmp_path):
    texts, labels = labelled_texts(20, 0, CODES[:2])
    inside, outside = labelled_texts(10, 1, CODES[:2])[0], ["pump valve bolt pump pump valve 1", "? ? ? ? ? ? ? ?"]
    classifier.fit(texts, labels).save_pretrained(tmp_path / "saved")
    loaded = Classifier.from_pretrained(tmp_path / "saved", precision="fp32")
    assert np.mean(loaded.in_scope_score(inside) >= loaded.in_scope_threshold_) > 0.7
    assert loaded.in_scope_score(outside).max() < np.median(loaded.in_scope_score(inside))
    assert loaded.nearest([texts[5]])[0][0] == (5, "5", labels[5], pytest.approx(1))
    line = json.loads(cli("predict", "--model", tmp_path / "saved", "--text", texts[5], "--why", 1).out)
    assert (line["label"], line["in_scope"], line["nearest"]) == (labels[5], True, ["5"])
    assert loaded.fit(texts, labels).recipe_["solver"] == "ridge"
    with pytest.raises(InputError, match="does not remember"):
        loaded.set_params(max_steps=1).fit(texts, labels).in_scope_score(texts)


def test_the_command_classifies_from_names_alone(cli, plain_model):
    flags = ["--model", plain_model, "--text", "This is about water: river.", "--classes", "food,water: river"]
    assert json.loads(cli("predict", *flags).out)["label"] == "water"


def test_several_labels_come_from_lists_cells_or_columns(classifier, tmp_path):
    texts, labels = labelled_texts(12, 0, ("a", "b"))
    texts, lists = (
        [*texts, *(f"{text} {texts[1]}" for text in texts[::2])],
        [[own] for own in labels] + [["a", "b"]] * 12,
    )
    marks = pd.DataFrame([{name: int(name in own) for name in "ab"} for own in lists])
    assert classifier.fit(texts, marks).predict(texts) == classifier.fit(texts, lists).predict(texts)
    assert classifier.score(texts, lists) > 0.6
    marks.assign(text=texts).to_csv(tmp_path / "columns.csv", index=False)
    files = {tmp_path / "columns.csv": Layout(label_column="a,b")}
    for at, separator in enumerate((" | ", ";", ", ")):
        rows = [["text", "label"], *zip(texts, map(separator.join, lists), strict=True)]
        files[write_csv(tmp_path / f"{at}.csv", rows)] = None
    for path, layout in files.items():
        assert [list(example.label) for example in CLASSIFICATION.examples(path, layout)] == lists


def test_fill_fills_a_label_column(plain_model, tmp_path):
    texts, labels = labelled_texts(16, 0, CODES)
    rows = [["text", "category"], *zip(texts, [*labels[:36], *[""] * 12], strict=True)]
    result = robustqa.fill(
        write_csv(tmp_path / "a.csv", rows), model=plain_model, solver="ridge", output=tmp_path / "b.csv"
    )
    with result.path.open(encoding="utf-8-sig") as file:
        filled = [row["category"] for row in csv.DictReader(file)]
    assert result.rows == 12 and filled[:36] == labels[:36] and np.mean(np.equal(filled, labels)[36:]) > 0.7
    assert len(result.verdict.trial.examples) == 36


@pytest.mark.real_model
def test_the_default_classifies_from_names_and_knows_what_is_out_of_scope():
    classifier = Classifier.from_pretrained().fit([], [], classes=["billing", "delivery"])
    texts = ["I was charged twice on my invoice", "The parcel never arrived"]
    assert classifier.predict(texts).tolist() == ["billing", "delivery"]
    assert classifier.in_scope_score(texts).min() > classifier.in_scope_score(["Mozart wrote operas"])[0]


def test_the_command_names_a_mislabelled_row_and_shows_no_bar_of_steps(cli, plain_model, tmp_path):
    texts, labels = labelled_texts(30, 0, CODES)
    write_texts(tmp_path / "mine.jsonl", texts, [*labels[:-1], "c1"])
    flags = ["--model", plain_model, "--solver", "ridge", "--prompt", "a b", "--save-dir", tmp_path]
    result = cli("finetune", tmp_path / "mine.jsonl", *flags)
    assert f"worst first: {len(texts) - 1}" in result.out
    assert "--prompt 'a b'" in result.err and "training on all" not in result.err
