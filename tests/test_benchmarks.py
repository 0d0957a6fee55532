"""The instruments that the results come from."""

import json
import shutil
from statistics import fmean

import pytest
import torch

from benchmarks import preset_tuning, speed
from benchmarks.asked_fields import questions
from benchmarks.domains.__main__ import main as domains
from benchmarks.domains.data import Domain
from benchmarks.domains.runs import Runner
from benchmarks.domains.systems import SYSTEMS
from benchmarks.fields.data import write_folders
from benchmarks.four_systems.__main__ import main as four_systems
from benchmarks.four_systems.control import FromAverageHead
from benchmarks.harness import examples_in, our_learner
from benchmarks.labels.data import read as read_labels
from benchmarks.shipping import ship
from robustqa import Reader
from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.recipes import resolve
from robustqa.reports.intervals import macro_mean_with_interval
from robustqa.tasks.fields.examples import FieldExample, Mark
from robustqa.tasks.qa.metrics import f1
from robustqa.training.runs.folder import RunFolder
from tests.tiny import SAMPLE, history, load


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """The sample, under the names of the real files."""
    folder = tmp_path_factory.mktemp("data")
    for family, source, names in [
        ("extra", "oodomain_{}/repairs", ["bioasq"]),
        ("extra", "oodomain_{}/recipes", ["drop"]),
        ("oodomain", "oodomain_{}/recipes", ["race", "relation_extraction", "duorc"]),
        ("indomain", "indomain_{}/almanac", ["squad", "nat_questions", "newsqa"]),
    ]:
        for split in ("train", "val"):
            (folder / f"{family}_{split}").mkdir(exist_ok=True)
            for name in names:
                text = (SAMPLE / f"{source.format(split)}.json").read_text()
                (folder / f"{family}_{split}" / name).write_text(text.replace('"id": "', f'"id": "{name}-'))
    return folder


def test_the_halves_share_no_passage(data_dir):
    tune, report = ({each.group for each in half} for half in Domain.read(data_dir, "bioasq").halves.values())
    assert tune and report and not tune & report
    assert not Domain.read(data_dir, "race").halves["tune"]


def test_an_interval_resamples_passages_and_weighs_domains_alike():
    same_passage = ([0] * 50 + [10] * 50, [0] * 50 + [1] * 50)
    assert macro_mean_with_interval([same_passage, ([20], [0])]) == (12.5, 10, 15)


@pytest.mark.parametrize("check", [False, True])
def test_the_benchmarks_recommended_system_is_the_products(data_dir, qa_model, tmp_path, check):
    runner, system = Runner(data_dir, "fp32", tmp_path), SYSTEMS["recommended"]
    system = system.model_copy(update={"model": str(qa_model), "product": {"lr": 0.003, "check": check, "excerpt": 40}})
    domain = runner.domain("bioasq")
    runner.f1(system, "bioasq", 16, 2, ["report"])  # leaves nothing behind for the next run
    measured = runner.f1(system, "bioasq", 16, 1, ["report"])["report"]
    rows = [
        {"question": each.question, "context": each.context, "answer": each.answers[0].text}
        for each in domain.shots(16, 1)
    ]
    reader = Reader.from_pretrained(qa_model, precision="fp32").adapt(rows, seed=1, **system.product)
    own = [
        100 * f1(reader.answer(each.question, each.context).text, [answer.text for answer in each.answers])
        for each in domain.halves["report"]
    ]
    assert measured == own
    assert any(own)


def test_the_ridge_head_takes_the_penalty_that_does_best_on_held_out_examples(
    data_dir, qa_model, tmp_path, monkeypatch
):
    runner = Runner(data_dir, "fp32", tmp_path)

    def scores(name, **own):
        return runner.f1(SYSTEMS[name].model_copy(update={"model": str(qa_model), **own}), "bioasq", 16, 1, ["report"])

    alone = {penalty: scores("ridge", penalties=(penalty,)) for penalty in (1e9, 0.3)}
    assert alone[1e9] == scores("zero-shot") != alone[0.3]
    for best, expected in alone.items():
        monkeypatch.setattr("benchmarks.domains.runs.held_out_f1", lambda *given, best=best: given[2].penalty == best)
        assert scores("ridge", penalties=tuple(alone)) == expected


def test_a_sheets_cells_are_asked_unless_they_have_several_values():
    marks = Mark("city", "Ghent", ((0, 5),)), Mark("day", "1", ((6, 7),)), Mark("day", "2", ((8, 9),))
    rows, fields = [FieldExample("0", "Ghent 1 2", marks)], ["city", "day", "name"]
    asked = [(row["question"], row["answer"]) for row in questions(rows, fields, blanks=True)]
    assert asked == [("What is the city?", "Ghent"), ("What is the name?", "")]
    assert [row["answer"] for row in questions(rows, fields, blanks=False)] == ["Ghent"]


def test_a_repeated_command_runs_only_what_is_missing(data_dir, qa_model, tmp_path, capsys):
    flags = ["--data-dir", data_dir, "--model", qa_model, "--results-dir", tmp_path, "--work-dir", tmp_path / "work"]
    flags += ["--precision", "fp32", "--domains", "bioasq", "--against", "zero-shot", "--systems", "style-only"]
    domains(list(map(str, flags)))
    first = capsys.readouterr()
    shutil.rmtree(tmp_path / "work")
    domains([*map(str, flags), "style-only-wrong-domain"])
    second = capsys.readouterr()
    assert (first.err.count("done"), second.err.count("done"), second.err.count("wrong-domain")) == (5, 4, 4)
    lines = [json.loads(line) for line in (tmp_path / "domains.jsonl").read_text().splitlines()]
    assert lines[3]["f1"] != lines[8]["f1"]
    assert f" {sum(lines[3]['f1']) / len(lines[3]['f1']):.1f} " in second.out


def test_the_four_systems_train_as_the_commands_do(cli, data_dir, qa_model, tmp_path, capsys):
    settings = {"max_steps": 3, "eval_every": 1, "lr": 0.01, "head_lr": 0.01, "train_layers": 1, "batch_size": 4}
    shared = ["--data-dir", str(data_dir), "--precision", "fp32"]
    own = ["--model", qa_model, "--results-dir", tmp_path, "--work-dir", tmp_path, "--picture", tmp_path / "curves.png"]
    own += ["--systems", "multi", "--families", "robustqa", "--shots", 4, 999]
    own = [*shared, *map(str, own), "--train", json.dumps(settings), "--finetune", json.dumps(settings)]
    four_systems(own)
    printed, results = capsys.readouterr().out, (tmp_path / "four_systems.jsonl").read_text()
    four_systems(own)
    assert (capsys.readouterr().out, (tmp_path / "four_systems.jsonl").read_text()) == (printed, results)
    assert "leads another domain's" in printed and (tmp_path / "curves.png").stat().st_size

    shared += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    shared += ["--preset", "scratch", "--save-dir", tmp_path, "--probe-episodes", 0, "--run-name", "run"]
    assert cli("train", "--model", qa_model, *shared).code == 0
    assert cli("finetune", "--model", tmp_path / "run-01", "--decoder", "starter", *shared).code == 0
    curve = json.loads(results.splitlines()[-1])["curve"]
    expected = {line["step"]: line["val/F1"] for line in history(tmp_path / "run-02") if "val/F1" in line}
    assert len(set(expected.values())) > 1
    assert {at["step"]: at["starter"]["F1"] for at in curve} == pytest.approx(expected, abs=0.02)


def test_each_seed_trains_anew_and_shows_its_own_gain(data_dir, qa_model, tmp_path, capsys):
    flags = ["--data-dir", data_dir, "--precision", "fp32", "--model", qa_model, "--results-dir", tmp_path]
    flags += ["--work-dir", tmp_path, "--budget", "large", "--seeds", 1, 2, "--systems", "baseline", "single"]
    flags += ["--train", '{"max_steps": 2, "lr": 0.01}', "--finetune", '{"max_steps": 0}']
    four_systems([*map(str, flags), "--families", "robustqa", "--shots", "4"])
    lines = [json.loads(line) for line in (tmp_path / "four_systems.jsonl").read_text().splitlines()]
    assert {(line["train"]["train_layers"], line["train"]["lr"]) for line in lines} == {(6, 0.01)}
    assert len({str(line["loss"]) for line in lines if "loss" in line}) == 4
    f1s = [[fmean(own["f1"]) for own in line["last"].values()] for line in lines if "shots" in line]
    gains = [fmean(single) - fmean(baseline) for baseline, single in zip(f1s[:2], f1s[2:], strict=True)]
    assert "); {:+.1f}, {:+.1f}".format(*gains) in capsys.readouterr().out


def test_a_shipped_reader_keeps_its_head_and_a_share_of_its_change(run, qa_model, tmp_path):
    trained = run("train", "--mode", "baseline", "--rank", 2, "--lr", 0.01, "--only-changes", "--keep", "last")
    ship(trained, tmp_path / "half", 0.5)
    start, half, whole = (load(model).state_dict() for model in (qa_model, tmp_path / "half", trained))
    name = "encoder.backbone.transformer.layer.0.ffn.lin1.weight"
    assert not torch.allclose(start[name], whole[name], atol=1e-3)
    torch.testing.assert_close(half[name], (start[name] + whole[name]) / 2)
    assert torch.equal(half["head.linear.weight"], whole["head.linear.weight"])


def test_multis_control_sees_its_windows_and_starts_from_trained_heads(
    data_dir, qa_model, tmp_path, monkeypatch, rows_trained_on
):
    flags = ["--data-dir", data_dir, "--precision", "fp32", "--model", qa_model, "--results-dir", tmp_path]
    flags += ["--work-dir", tmp_path, "--train", json.dumps({"max_examples": 30, "batch_size": 4, "train_layers": 1})]
    flags = [*map(str, flags), "--finetune", json.dumps({"max_steps": 0, "train_layers": 1})]
    four_systems([*flags, "--systems", "multi", "control", "--families"])
    multi, control = (sorted(row.input_ids.tobytes() for row in rows) for rows in rows_trained_on.values())
    assert multi == control and len(multi) > 24

    started = []
    monkeypatch.setattr(FromAverageHead, "refresh_heads", lambda trainer: started.append(trainer))
    four_systems([*flags, "--systems", "control", "--families", "robustqa", "--shots", "4"])
    trained = [head for name, head in started[0].learner.written.items() if name]
    assert len(trained) == len(started[0]._trained) == 3
    for head in started[0]._trained.values():
        torch.testing.assert_close(head, torch.stack(trained).mean(0))


def test_the_preset_is_tuned_as_the_command_trains(cli, data_dir, qa_model, tmp_path):
    flags = ["--preset", "cpu", "--lr", 0.01, "--precision", "fp32", "--run-name", "run", "--save-dir", tmp_path]
    assert cli("finetune", "--model", qa_model, "--data-dir", data_dir, *flags).code == 0
    recipe = resolve(FinetuneSettings, {"preset": ["cpu"], "lr": 0.01})
    sides = [
        {name: examples_in(data_dir / f"oodomain_{split}", name) for name in recipe.train_datasets.split(",")}
        for split in ("train", "val")
    ]
    learner = our_learner(str(qa_model), "fp32")
    other = preset_tuning.held_out_f1(learner, recipe.model_copy(update={"lr": 0.1}), *sides)
    expected = {each.id: each.credit for each in RunFolder(tmp_path / "run-01").summary().credits}
    assert preset_tuning.held_out_f1(learner, recipe, *sides) == pytest.approx(expected)
    assert other != pytest.approx(expected)


def test_tuning_needs_no_validation_file_and_scores_no_passage_it_trained_on(data_dir, qa_model, tmp_path, monkeypatch):
    shutil.copytree(data_dir / "oodomain_train", tmp_path / "oodomain_train")
    scored = []

    def spy(learner, recipe, training, held_out):
        trained, each = ([example for part in side.values() for example in part] for side in (training, held_out))
        assert not {example.group for example in trained} & {example.group for example in each}
        scored.extend((recipe.lr, example.id) for example in each)
        return {example.id: 100 * recipe.lr for example in each}

    monkeypatch.setattr(preset_tuning, "held_out_f1", spy)
    candidates = [preset_tuning.Candidate(1, 1, rate) for rate in (0.1, 0.2)]
    for count in (1, 2):
        monkeypatch.setattr(preset_tuning, "CANDIDATES", candidates[:count])
        preset_tuning.main(list(map(str, ["--data-dir", tmp_path, "--results-dir", tmp_path, "--model", qa_model])))
    ids = [example.id for example in examples_in(tmp_path / "oodomain_train", "race,relation_extraction,duorc")]
    assert sorted(scored) == sorted((rate, id) for rate in (0.1, 0.2) for id in ids)
    assert set(json.loads((tmp_path / "preset_tuning.json").read_text())["f1"][str(candidates[1])]["race"]) == {20}


def test_timings_from_two_machines_never_share_a_file(tmp_path, monkeypatch):
    monkeypatch.setitem(speed.PARTS, "start_up", lambda options: {"help": 0.25})
    flags = ["--precision", "fp32", "--results-dir", str(tmp_path), "--only", "start_up"]
    monkeypatch.setattr("sys.argv", ["speed", *flags])
    speed.main()
    speed.main()
    path = tmp_path / "speed_fp32.json"
    elsewhere = json.loads(path.read_text()) | {"hardware": "an abacus"}
    path.write_text(json.dumps(elsewhere))
    with pytest.raises(SystemExit, match="measured on an abacus"):
        speed.main()
    assert json.loads(path.read_text()) == elsewhere


def test_a_line_separator_within_a_text_does_not_end_its_row(tmp_path):
    row = {"text": "one\u2028two\x85three", "label": "a", "domain": "b"}
    (path := tmp_path / "train" / "rows.jsonl").parent.mkdir()
    path.write_text(json.dumps(row, ensure_ascii=False) + "\n", encoding="utf-8")
    write_folders(tmp_path, tmp_path)
    for own in (path, tmp_path / "fields_val" / path.name):
        assert [example.first for example in read_labels(own)] == [row["text"]]
