"""From a sheet's habits and its mistakes to the probability of a value, and the benchmark that learns the prior."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.fields import prior
from benchmarks.fields.data import SCORED
from benchmarks.fields.kinds import KINDS, sheets_of_kind
from benchmarks.fields.scoring import Runner
from robustqa import Span
from robustqa.runtime.fields.decoding import Calibration, decide, evidence
from robustqa.tasks.fields.calibrating import calibrate, cases_of, habits_of
from robustqa.tasks.fields.examples import FieldExample, Mark
from tests.tiny import FILLER

TEXT = "abcdefgh"


def row(**letters):
    marks = [Mark(name, own, ((TEXT.index(own), TEXT.index(own) + 1),)) for name in letters for own in letters[name]]
    return FieldExample("0", TEXT, tuple(marks))


def spans(**chances):
    return [Span(own, TEXT.index(own), TEXT.index(own) + 1, chance) for own, chance in chances.items()]


def given(candidates, calibration):
    return "".join(span.text for span in decide({"x": candidates}, calibration).values["x"])


def domain(rng):
    for at in range(2 * SCORED):
        words, name = rng.choices(FILLER, k=5), rng.choice(["x", "y", "z", None])
        marks = (Mark(name, str(at), ((0, len(str(at))),)),) if name else ()
        yield FieldExample(str(at), " ".join([str(at), *words]), marks)


def test_a_candidates_evidence_is_its_odds_and_its_shares_of_the_cell_and_the_row():
    (name, span, own), *others = evidence({"none": [], "x": spans(a=0.6, b=0.2), "y": spans(c=0.4)})
    assert (name, span.text, len(others)) == ("x", "a", 2)
    assert own == pytest.approx((math.log(1.5), math.log(0.75), 1, math.log(0.5)))


def test_saved_weights_for_three_kinds_of_evidence_leave_out_the_fourth():
    filled = decide({"x": spans(a=0.6, b=0.2), "y": spans(c=0.4)}, Calibration(weights={"x": (2, 1, math.log(2))}))
    odds = 1.5**2 * 0.75 * 2
    assert [(span.text, span.score) for span in filled.values["x"]] == [("a", pytest.approx(odds / (1 + odds)))]


def test_a_rows_habits_are_those_of_the_other_rows():
    rows = [row(x="a"), row(x="ab", y="c"), row(), row(y="d")]
    habits = habits_of(rows, ["x", "y"])
    assert habits[-1, 0].tolist() == pytest.approx([1, 2.5 / 5, 1.75 / 3, 3.5 / 5, 2.75 / 4])
    for at in range(len(rows)):
        assert np.allclose(habits[at], habits_of(rows[:at] + rows[at + 1 :], ["x", "y"])[-1])


def test_a_value_that_was_not_found_fills_its_cell_but_is_no_case():
    lost = replace(row(), marks=(Mark("x", "lost", ()),))
    assert np.allclose(habits_of([lost], ["x"]), habits_of([row(x="a")], ["x"]))
    assert cases_of([lost, row(x="a")], [{"x": spans(a=0.5)}] * 2).rows.tolist() == [1]


def test_habits_decide_where_the_rows_show_no_mistake():
    def chance(cells, candidates):
        sure = [{"x": spans(**dict.fromkeys(own, 0.9999))} for own in cells]
        calibration, filled = calibrate([row(x=own) for own in cells], sure)
        assert ["".join(span.text for span in own.values["x"]) for own in filled] == cells
        return decide({"x": candidates}, replace(calibration, threshold=0)).values["x"][-1].score

    second, alone = spans(a=0.99, b=0.7), spans(a=0.7)
    assert chance(["a"] * 16, second) < chance(["ab"] * 16, second) - 0.1
    assert chance(["a", "", "", ""] * 4, alone) < chance(["a"] * 16, alone)


def test_many_mistakes_outweigh_the_habits():
    found = [{"x": spans(a=0.6)}] * 64
    right, wrong = (calibrate([row(x=own)] * 64, found)[0] for own in "ab")
    assert (given(spans(a=0.6), right), given(spans(a=0.6), wrong)) == ("a", "")


def test_rows_with_no_candidate_are_left_blank():
    calibration, filled = calibrate([row(x="a")] * 2, [{"x": []}] * 2)
    assert [own.text for own in filled] == ["", ""] and given(spans(a=0.9), calibration) == "a"


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_sheet_keeps_its_values_in_place_and_scores_other_texts(name):
    ((_, (labelled, scored)),) = sheets_of_kind({"d": [*domain(random.Random(0))]}, KINDS[name], 16, 1)
    for side, unseen in ((labelled, False), (scored, True)):
        assert all(each.text[slice(*mark.places[0])] == mark.value for each in side for mark in each.marks)
        assert {int(word) < SCORED for each in side for word in each.text.split() if word.isdigit()} == {unseen}
    assert len(labelled) == 16 and min(len(each.text.split()) for each in labelled) >= KINDS[name].words
    assert all(len(each.values) == 3 for each in labelled) == (name == "complete")


def test_the_prior_is_learned_from_the_scored_rows():
    rng, trials = random.Random(0), []
    for corpus in "pq":
        sure = [rng.random() < 0.5 for _ in range(200)]
        scored = [row(x="b" if own else "a") for own in sure]  # so the surer a candidate, the less often it is right
        found = [{"x": spans(a=0.9 if own else 0.1)} for own in sure]
        trials.append(prior.Trial(f"{corpus}/0", "plain", scored[:2], found[:2], scored, found))
    odds, *_ = prior.learn(trials, habits=1)[0]
    before, *after = (float(line.split("|")[3]) for line in prior.comparison(trials).splitlines()[2:])
    assert odds < -1 and before == 0 and min(after) > 60


def test_a_trial_has_the_candidates_before_any_calibration(plain_model, monkeypatch):
    monkeypatch.setattr(prior, "DRAWS", {8: 1})
    monkeypatch.setattr(prior, "KINDS", {"plain": KINDS["plain"]})
    runner = Runner(model=plain_model, precision="fp32")
    (trial,) = prior.trials_of(runner, {"d": [*domain(random.Random(0))]})
    calibration, _ = calibrate(trial.labelled, trial.left_out)
    for found, values in zip(trial.found, runner.predict(trial.scored), strict=True):
        assert decide(found, calibration).values == {
            name: [replace(span, score=pytest.approx(span.score, abs=1e-3)) for span in own]
            for name, own in values.items()
        }
    assert len(trial.left_out) == 8 and any(own for found in trial.found for own in found.values())
