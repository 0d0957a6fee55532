import csv
import json
import shutil
from types import SimpleNamespace

import pytest

from benchmarks.harness import examples_in, our_learner
from benchmarks.qa_rows import read_relations
from benchmarks.submissions import teacher
from benchmarks.submissions.__main__ import SYSTEMS, main
from benchmarks.submissions.data import asked_in_english, outside_targets
from robustqa.runtime.spans import Span
from robustqa.tasks.qa.spec import IN_DOMAIN, OUT_OF_DOMAIN
from tests.tiny import SAMPLE


@pytest.fixture
def data_dir(tmp_path):
    """The sample under the names of the real files, and six relations."""
    for folder, source, names in [
        ("indomain_train", "indomain_train/almanac", IN_DOMAIN),
        *((f"oodomain_{split}", f"oodomain_{split}/recipes", OUT_OF_DOMAIN) for split in ("train", "val", "test")),
    ]:
        (tmp_path / "qa" / folder).mkdir(parents=True)
        for name in names.split(","):
            text = (SAMPLE / f"{source}.json").read_text()
            (tmp_path / "qa" / folder / name).write_text(text.replace('"id": "', f'"id": "{name}-'))
    rows = [
        {"field": "wiki.author", "question": f"X: part {n}: author?", "context": f"Ann wrote the novel X : part {n} ."}
        | {"answers": {"text": ["Ann"], "answer_start": [0]}}
        for n in range(6)
    ]
    (tmp_path / "fields").mkdir()
    (tmp_path / "fields" / "relations.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path


def test_a_relation_is_asked_in_english(data_dir):
    rows = asked_in_english(read_relations(data_dir))
    assert [row["context"][-3] for row in rows] == list("012345")
    assert all(f"X: part {row['context'][-3]}" in row["question"] and ": author" not in row["question"] for row in rows)


def test_a_text_from_a_test_passage_is_left_out_however_it_is_spaced(data_dir):
    passage = examples_in(data_dir / "qa" / "oodomain_test", "race")[0].context
    rows = [{"context": passage[5:60].upper().replace(" ", " , ")}, {"context": "Ann wrote it."}]
    assert outside_targets(rows, data_dir) == rows[1:]


def test_an_opening_is_asked_the_facts_that_it_may_state():
    opening = "Dune ( 1965 ) is a long tale of sand , published by Chilton ."
    subjects = dict(teacher.openings([f"<P> {opening} It sold well . </P>", "It is a tale that was published once."]))
    assert subjects == {opening: "Dune"}
    who, when = (row["question"] for row in teacher.questions_about(subjects))
    assert (
        "publish" in who and "Dune" in who and when in ("When did Dune come out?", "In which year was Dune released?")
    )


def test_only_the_teachers_sure_answers_are_kept():
    spans = [Span("b", 2, 3, 0.9), Span("a", 0, 1, 0.2), Span("", 0, 0, 1.0)]
    rows = teacher.answered([{"context": "a b"}] * 3, SimpleNamespace(answer_batch=lambda rows: spans))
    assert rows == [{"context": "a b", "answers": [{"text": "b", "answer_start": 2}]}]


SMALL = {"max_steps": 2, "train_layers": 1}


@pytest.fixture
def command(data_dir, qa_model, monkeypatch):
    """The systems' own recipes are made small, and the teacher always answers Ann."""
    for name, own in SYSTEMS.items():
        train = own.train | SMALL
        monkeypatch.setitem(
            SYSTEMS, name, own._replace(model=str(qa_model), train=train, finetune=own.finetune | SMALL)
        )
    reader = SimpleNamespace(answer_batch=lambda rows: [Span("Ann", 0, 3, 1.0) for _ in rows])
    monkeypatch.setattr(teacher.Reader, "from_pretrained", lambda *name, **flags: reader)
    places = ["--data-dir", data_dir, "--results-dir", data_dir, "--save-dir", data_dir / "save"]
    return lambda *flags: main([*flags, *map(str, places), "--precision", "fp32"])


def heads_in(save_dir):
    """Of each run: whether it generates a head, and whether it has a plain one."""
    heads = [our_learner(str(run), "fp32").head for run in save_dir.glob("*-01")]
    return sorted((head.generates, head.linear is not None) for head in heads)


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_submission_has_every_test_id_and_scores_need_no_checkpoint(system, command, data_dir, capsys):
    save_dir = data_dir / "save"
    command(system, "--submit")
    table = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    with (data_dir / SYSTEMS[system].file).open() as file:
        expected = examples_in(data_dir / "qa" / "oodomain_test", OUT_OF_DOMAIN)
        assert {row["Id"] for row in csv.DictReader(file)} == {each.id for each in expected}
    plain, whole = (False, True), (True, False)
    assert heads_in(save_dir) == {"best": [plain, plain], "leopard": [whole, whole]}[system]
    shutil.rmtree(save_dir)
    command(system)
    assert capsys.readouterr().out.splitlines() == table and len(table) == 4
    assert not save_dir.exists()


def test_a_variant_is_named_by_its_changes_and_leaves_the_submission_alone(command, data_dir, capsys):
    (submitted := data_dir / SYSTEMS["leopard"].file).write_text("the submission")
    command("leopard", "--submit", "--train", '{"gated": true, "new_head": {"mix": 1}}', "--finetune", '{"lr": 0.001}')
    assert "| gated True, new_head {'mix': 1}, then lr 0.001 " in capsys.readouterr().out
    assert submitted.read_text() == "the submission" and len(list(data_dir.glob("test_submission*.csv"))) == 2
    assert heads_in(data_dir / "save") == [(True, False), (True, False), (True, True)]
