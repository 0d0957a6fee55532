"""Mode fine: tasks within a dataset, hidden questions, and a span head that reads its support set."""

import json
import random

import numpy as np
import pytest
import torch

from benchmarks.finer.__main__ import main, measure
from benchmarks.finer.data import read_tasks
from benchmarks.finer.heads import PENALTIES, RATES, stepped
from benchmarks.finer.report import report
from benchmarks.finer.scoring import scores
from robustqa.heads.settings import HeadSettings
from robustqa.meta.features import divide
from robustqa.meta.learner import WRITTEN
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.kinds import FEWEST_PASSAGES, kinds_of
from robustqa.training.adapting.fitting import start_training
from robustqa.training.settings import Recipe
from tests.tiny import all_rows, load, sample


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """Every passage has every letter, and a relation asks for one of them."""
    folder, rng, letters = tmp_path_factory.mktemp("finer"), random.Random(0), "bcdefghijklmno"
    rows = [
        {
            "field": f"{corpus}.{letter}",
            "question": "which?",
            "context": " ".join(rng.sample(letters, 14)),
            "answer": letter,
        }
        for letter in letters
        for corpus in ("wiki", "news") * 12
    ]
    (folder / "fields").mkdir()
    (folder / "fields" / "relations.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


def test_questions_are_of_the_narrowest_kind_that_enough_passages_share():
    many = [QAExample("", "In 1900, how many ships sank?", str(number)) for number in range(FEWEST_PASSAGES)]
    many += [QAExample("", f"Who is the w{number}?", str(number)) for number in range(FEWEST_PASSAGES)]
    one_passage = [QAExample("", "What year?", "same")] * FEWEST_PASSAGES
    few = [QAExample("", "Who sang it?", "a"), QAExample("", "?", "b"), QAExample("", "Who?", "c", relation="author")]
    expected = [kind for kind in ("how many", "who", "") for _ in range(FEWEST_PASSAGES)]
    assert kinds_of(many + one_passage + few) == [*expected, "who", "", "author"]


def test_a_kind_too_small_for_an_episode_is_not_lost(qa_model):
    features = load(qa_model).task.features(examples := sample())
    tasks = divide("set", features, ["rare", *["usual"] * (len(examples) - 1)])
    assert list(tasks) == ["set/usual"] and len(tasks["set/usual"]) == len(features)


def test_episodes_are_of_one_relation_and_the_head_is_the_datasets(data_dir, plain_model):
    examples = [each for own in read_tasks(data_dir, "relations")["tune"].values() for each in own]
    trainer = start_training(load(plain_model), {"all": examples}, Recipe(mode="fine", batch_size=4, inner_steps=1))
    assert len(trainer.episode_tasks) == 2
    for task in trainer.episode_tasks.values():
        assert len({row.input_ids[row.start] for row in task.rows(range(len(task)))}) == 1
    trainer.step(), trainer.refresh_heads()
    assert set(trainer.learner.written) == {"all", None}


@pytest.mark.parametrize("share", [0, 1])
def test_a_hidden_question_leaves_the_passage_and_its_labels(qa_model, share):
    learner = load(qa_model, question_dropout=share, mentions="all")
    episode = learner.task.episode(learner.task.features(sample()), 4, 1, np.random.default_rng(0))
    assert {row.passage_at == 2 for row in [*episode.first, *episode.steps[0], *episode.query]} == {bool(share)}
    for row in all_rows(learner, sample()):
        hidden = learner.task.windower.without_question(row)
        assert np.array_equal(hidden.input_ids[hidden.passage], row.input_ids[row.passage])
        for name in ("start", "end", "other_answers"):
            assert np.array_equal(hidden.input_ids[getattr(hidden, name)], row.input_ids[getattr(row, name)])


@pytest.mark.parametrize("depth", [2, 6])
def test_a_new_span_head_beats_chance_and_a_wrong_support(data_dir, plain_model, depth):
    learner = load(plain_model)
    torch.manual_seed(0)
    learner.add_generator(HeadSettings(mlp_init="prototype", projection_layers=depth))
    lines = list(scores(learner, read_tasks(data_dir, "relations")["report"]))
    right, wrong = (np.mean([line[support] for line in lines]) for support in ("right", "wrong"))
    assert right > 4 * 100 / 14 and right > wrong + 15  # a passage has 14 words


def test_the_control_sees_the_same_windows_and_nothing_is_run_twice(
    data_dir, plain_model, tmp_path, rows_trained_on, capsys, monkeypatch
):
    for name, value in {"STEPS": 1, "RATES": [0.01], "PENALTIES": [1]}.items():
        monkeypatch.setattr(f"benchmarks.finer.heads.{name}", value)
    flags = ["--data-dir", data_dir, "--model", plain_model, "--results-dir", tmp_path, "--save-dir", tmp_path]
    for _ in range(2):
        main([*map(str, flags), "--precision", "fp32", "--max-steps", "5"])
    meta, control = (sorted(row.input_ids.tobytes() for row in rows) for rows in rows_trained_on.values())
    assert meta == control and len(meta) == 5 * 16
    assert len((tmp_path / "finer.jsonl").read_text().splitlines()) == 3 * 4 * 2 * 4
    assert capsys.readouterr().out.count("meta, leopard") == 4


def test_steps_fit_the_support_and_leave_their_start_alone(plain_model):
    learner = load(plain_model).eval()
    learner.add_generator(HeadSettings(mlp_init="prototype"))
    rows = all_rows(learner, sample()[:4])
    with torch.no_grad():
        start = torch.zeros_like(learner.write(rows))
        heads = (start, stepped(learner, start)[0.01](rows))
        before, after = (sum(learner.loss_shares(rows, {WRITTEN: head})) for head in heads)
    assert after < 0.9 * before and not start.any()


def test_rates_and_penalties_are_chosen_on_the_tuning_tasks(plain_model, monkeypatch):
    def higher_is_better_in_tuning(learner, tasks, write):
        return [{"right": (write.args[0] if write else 0) * (1 if tasks == "tuning" else -1)}]

    monkeypatch.setattr("benchmarks.finer.__main__.scores", higher_is_better_in_tuning)
    lines = measure("untrained", str(plain_model), "reported", "tuning", "fp32")
    chosen = {line["head"]: (line["chosen"], -line["right"]) for line in lines if "chosen" in line}
    assert chosen == {"steps": (max(RATES),) * 2, "tuned ridge": (max(PENALTIES),) * 2}


def test_the_report_averages_seeds_and_pairs_tasks_by_name():
    scored = [("meta", "a", 50), ("meta", "b", 10), ("meta", "a", 70), ("meta", "b", 30)]
    scored += [("control", "b", 15), ("control", "a", 55)]
    shared = {"head": "leopard", "question": "hidden", "wrong": 0}
    lines = [shared | {"system": system, "task": task, "right": f1} for system, task, f1 in scored]
    (row,) = (row for row in report(lines, "hidden").splitlines() if "meta, leopard" in row)
    assert " 40.0 " in row and "+5.0 (+5.0 to +5.0)" in row
