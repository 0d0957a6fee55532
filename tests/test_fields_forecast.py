"""The F1 that a fitted model expects on rows that have no labels."""

import random

import pytest

import robustqa
from robustqa import Extractor, Span
from robustqa.runtime.fields.decoding import UNCHANGED, Calibration, decide
from robustqa.tasks.fields.forecast import Forecast
from robustqa.tasks.fields.metrics import scores_of
from tests.test_fields import saved
from tests.tiny import orders

TRUSTING = Calibration(weights={"x": UNCHANGED}, threshold=0.4)


def forecast_of(cells, calibration=TRUSTING):
    forecast = Forecast(calibration)
    for chances in cells:
        forecast.add(decide({"x": [Span("a", 0, 1, chance) for chance in chances]}, calibration))
    return forecast.f1


def test_a_doubtful_value_and_a_doubtful_blank_each_miss_a_part_of_one():
    assert forecast_of([[0.9], [0.6], [0.2], []]) == pytest.approx(200 * 1.5 / (2 + 1.5 + 0.1 + 0.4 + 0.2))


@pytest.mark.parametrize("least", [0.05, 0.5, 0.9])
def test_true_chances_give_the_true_f1_where_every_wrong_cell_lacks_a_value(least):
    rng, counts = random.Random(0), []
    chances = [rng.uniform(least, 0.99) for _ in range(5000)]
    for chance in chances:
        right, given = rng.random() < chance, chance > TRUSTING.threshold
        counts.append((right and given, given, right or given))
    assert forecast_of([[chance] for chance in chances]) == pytest.approx(scores_of(counts)["F1"], abs=1.5)


def test_nothing_is_expected_of_no_value_or_of_scores_that_are_not_calibrated():
    assert forecast_of([]) is None and forecast_of([[0.1], []]) is None
    assert forecast_of([[0.9]], Calibration()) is None


@pytest.fixture
def sheets(tmp_path):
    labelled, new = orders(8), [{"text": row["text"], "amount": "", "place": ""} for row in orders(9, 1)]
    return {
        name: saved(tmp_path / f"{name}.csv", rows)
        for name, rows in {"labelled": labelled, "new": new, "both": [*labelled, *new]}.items()
    }


def test_fill_predict_and_python_expect_the_same(plain_model, sheets, cli, tmp_path):
    flags = {"precision": "fp32"}
    filling = robustqa.fill(sheets["both"], model=plain_model, output=tmp_path / "a.csv", **flags)
    extractor = Extractor.from_pretrained(plain_model, **flags).fit(sheets["labelled"])
    expected = extractor.expected_f1([row["text"] for row in orders(9, 1)])
    assert 0 < expected < 100 and filling.expected_f1 == pytest.approx(expected, abs=0.01)
    extractor.save_pretrained(model := tmp_path / "model")
    result = cli("predict", "--model", model, sheets["new"], "--output", tmp_path / "b.csv", "--precision", "fp32")
    line = f"an F1 of roughly {expected:.0f}."
    assert line in str(filling) and line in result.err


def test_fill_expects_nothing_after_gradient_steps(plain_model, sheets, tmp_path):
    filling = robustqa.fill(sheets["both"], model=plain_model, output=tmp_path / "a.csv", max_steps=1, check=False)
    assert filling.expected_f1 is None and "roughly" not in str(filling)
