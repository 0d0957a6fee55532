"""Files as labelling tools, libraries and spreadsheets really write them."""

import json
import re
import zipfile
from datetime import date, datetime, timedelta
from datetime import time as clock

import openpyxl
import pandas as pd
import pytest
from datasets import Dataset
from openpyxl.utils.escape import unescape

from robustqa import Classifier, InputError, Reader
from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.recipes import resolve
from robustqa.tasks.classification.spec import CLASSIFICATION
from robustqa.tasks.qa.metrics import exact_match, f1
from tests.tiny import ROOT, labelled_texts, read_texts, sample, write_csv, write_texts

INPUTS = ROOT / "tests" / "inputs"
THREE = ["Ilse Varga", "Tartu", "noon"]
SHOWN = ["5 March 2021", "15%", "$1,200", "3.50", "9:30", "1999", "3/5/2021", "100%", "$20.00"]
SIX = ["delivery"] * 3 + ["billing"] * 3
PASSAGE = "Born in Ghent, she lives in Ghent."


def reading(path):
    """As `finetune FILE` reads it, the choice of task included."""
    settings = resolve(FinetuneSettings, {"file": path})
    return settings.spec.examples(path, settings, "required")


def saved(folder, rows, name="a.jsonl"):
    frame, path = pd.DataFrame(rows), folder / name
    if name.endswith(".csv"):
        frame.to_csv(path, index=False)
    else:
        path.write_text(json.dumps(rows) if name.endswith(".json") else "".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("datasets_to_csv.csv", THREE),
        ("array_of_paragraphs.json", THREE),
        ("space_before_quote.csv", THREE),
        ("label_studio_spans.csv", THREE),
        ("label_studio_full.json", ["Ghent", "Omar"]),
        ("doccano_spans.jsonl", ["Ghent", "Omar"]),
        ("prodigy_spans.jsonl", ["Ghent", "Omar", "Visa"]),
        ("formatted_cells.xlsx", SHOWN),
        ("cover_sheet.xlsx", ["Ghent", "Omar"]),
        ("hidden_sheet.xlsx", ["Ghent", "Omar"]),
        ("merged_passage.xlsx", ["Ghent", "Lena", "Omar"]),
    ],
)
def test_answers(name, expected):
    found = [[each.context[slice(*answer.spans[0])] for answer in each.answers] for each in reading(INPUTS / name)]
    assert found == [[text] for text in expected]


def test_an_offset_picks_among_repeats():
    assert reading(INPUTS / "label_studio_repeated_word.json")[0].answers[0].spans == ((42, 47),)


@pytest.mark.parametrize(
    ("name", "expected", "said"),
    [
        (
            "prodigy_accept_reject.jsonl",
            ["delivery", "billing"],
            ["1 rejected rows (line 3)", "1 ignored rows (line 4)"],
        ),
        ("argilla_responses.jsonl", ["delivery", "billing"], []),
        ("doccano_label_lists.jsonl", SIX, []),
        ("doccano_two_labels.csv", [(label,) for label in SIX] + [("billing", "delivery")] * 2, ["as several"]),
        ("label_spellings.csv", ["delivery"] * 3 + ["Billing"] * 3, ["'Billing' = 'billing' = 'BILLING'"]),
        ("extra_answered_column.csv", SIX[1:5], []),
    ],
)
def test_labels(caplog, name, expected, said):
    assert [example.label for example in reading(INPUTS / name)] == expected
    assert all(text in caplog.text for text in said)
    assert bool(caplog.text) == bool(said)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1", "1.0", "2", "02"], ["1", "1", "2", "02"]),
        (["C#", "C", "#1", "a#b"], ["C#", "C", "#1", "a#b"]),
        (["[URGENT]", "[1]", "['a']", '{"choices": ["b"]}'], ["[URGENT]", "[1]", "a", "b"]),
    ],
)
def test_which_labels_are_one_class(tmp_path, labels, expected):
    path = write_csv(tmp_path / "a.csv", [["text", "label"], *(["t", label] for label in labels)])
    assert [example.label for example in reading(path)] == expected


def choice(*labels, **more):
    return {"result": [{"from_name": "topic", "type": "choices", "value": {"choices": list(labels)}}], **more}


def task(text, *annotations):
    return {
        "id": 1,
        "data": {"text": text, "label": "machine"},
        "annotations": annotations,
        "predictions": [choice("machine")],
    }


def flat(text, label, **more):
    return {"id": 1, "text": text, "topic": label, "annotator": 1, "annotation_id": 5, "lead_time": 2.5} | more


def response(text, values, states):
    return {"text": text, "topic.responses": values, "topic.responses.status": states, "topic.suggestion": "machine"}


def nested(text, status, *values):
    return {
        "fields": {"text": text},
        "status": status,
        "responses": {"topic": [{"value": each} for each in values]},
        "suggestions": {"topic": {"value": "machine"}},
    }


def first_version(text, value, status):
    return {"text": text, "label": [{"value": value, "status": status}], "label-suggestion": "machine"}


RESPONSES = [
    response("a", ["x", "z"], ["submitted", "draft"]),
    response("c", ["z"], ["discarded"]),
    response("b", ["y"], ["submitted"]),
    response("d", None, None),
]
FLAT = [flat("a", "x"), flat("c", None, annotation_id=None), flat("b", "y")]
EXPORTS = {
    "studio.json": [
        task("a", choice("x"), choice("x"), choice("z")),
        task("c", choice("z", was_cancelled=True)),
        task("b", choice("z"), choice("y", ground_truth=True)),
        task("d"),
        task("e", choice("x"), choice("z")),
    ],
    "minimal.json": FLAT,
    "minimal.csv": FLAT,
    "argilla.jsonl": RESPONSES,
    "argilla.csv": RESPONSES,
    "nested.json": [nested("a", "completed", "x"), nested("c", "pending", "z"), nested("b", "completed", "y")],
    "first.jsonl": [
        first_version(*row) for row in (("a", "x", "submitted"), ("c", "z", "discarded"), ("b", "y", "submitted"))
    ],
    "doccano.jsonl": [
        {"text": text, "label": own, "Comments": []} for text, own in (("a", ["x"]), ("c", []), ("b", ["y"]))
    ],
    "prodigy.jsonl": [
        {"text": text, "accept": [label], "options": [{"id": "x"}], "answer": verdict}
        for text, label, verdict in (("a", "x", "accept"), ("c", "z", "reject"), ("b", "y", "accept"))
    ],
}


@pytest.mark.parametrize("name", EXPORTS)
def test_only_what_people_decided_is_a_label_and_the_rest_is_counted(tmp_path, caplog, name):
    path = saved(tmp_path, EXPORTS[name], name)
    assert [(example.first, example.label) for example in reading(path)] == [("a", "x"), ("b", "y")]
    assert sum(map(int, re.findall(r"not using (\d+)", caplog.text))) == len(EXPORTS[name]) - 2
    assert len(CLASSIFICATION.examples(path, labels="ignored")) == len(EXPORTS[name])  # `predict` skips nothing


SPAN = {"start": 28, "end": 33}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize(
    "cells",
    [
        {"label": [SPAN | {"text": "Ghent", "labels": ["Answer"]}], "annotator": 1, "annotation_id": 1},
        {"label": [[0, 4, "CUE"], [28, 33, "ANSWER"]]},
        {"entities": [{"start_offset": 28, "end_offset": 33, "label": "A"}], "relations": [], "Comments": []},
        {"spans": [SPAN], "tokens": [{"text": "Born", "start": 0, "end": 4}], "answer": "accept"},
        {
            "place.responses": [[SPAN]],
            "place.responses.status": ["submitted"],
            "place.suggestion": [{"start": 0, "end": 4}],
        },
        {"answer": [SPAN]},
    ],
)
def test_spans_keep_their_offsets(tmp_path, cells, name):
    (example,) = reading(saved(tmp_path, [{"question": "Where?", "text": PASSAGE} | cells], name))
    assert [answer.spans for answer in example.answers] == [((28, 33),)]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (
            {"question": "?", "text": "short", "label": [[2, 99, "A"]]},
            "line 1: answer: its offsets are not in the passage",
        ),
        ({"text": PASSAGE, "label": [[8, 13, "CITY"]]}, "only one text is filled in"),
        ({"text": "a", "label": "x", "_view_id": "v", "answer": "reject"}, "no examples; not using 1 rejected"),
        ({"data": {"text": "a"}, "annotations": [3]}, "line 1: not in the form of its labelling tool"),
    ],
)
def test_a_faulty_export_is_refused_with_its_cause(tmp_path, row, expected):
    with pytest.raises(InputError, match=expected):
        reading(saved(tmp_path, [row]))


def test_lists_as_datasets_writes_them_to_a_csv(tmp_path):
    texts, passage = ["it's array(1)", "b ' 2"], "[1] it's array(1) or b ' 2"
    for answers in (texts, {"text": texts, "answer_start": [4, 21]}, [{"text": text} for text in texts]):
        Dataset.from_list([{"question": "?", "context": passage, "answers": answers}]).to_csv(tmp_path / "a.csv")
        assert reading(tmp_path / "a.csv")[0].golds == texts
    assert reading(saved(tmp_path, [{"question": "?", "context": passage, "answer": "[1]"}]))[0].golds == ["[1]"]


def test_a_match_inside_a_word_gives_way(tmp_path):
    passage = "We trust the U.S. army."
    question = {"question": "?", "answers": ["US"], "detected_answers": [{"text": "US", "char_spans": [[13, 16]]}]}
    (example,) = reading(saved(tmp_path, [{"context": passage, "qas": [question]}]))
    assert example.golds == ["U.S.", "US"]
    assert {span for answer in example.with_every_mention().answers for span in answer.spans} == {(13, 17)}
    (example,) = reading(saved(tmp_path, [{"question": "?", "context": "in the 1990s", "answer": "1990"}]))
    assert example.answers[0].spans == ((7, 11),)


@pytest.mark.parametrize(
    ("prediction", "golds", "expected"), [("", ["the", "Ghent"], 0), ("", ["."], 1), ("a", ["the"], 1)]
)
def test_a_gold_answer_of_no_words_does_not_count_as_in_squad_2(prediction, golds, expected):
    assert exact_match(prediction, golds) == f1(prediction, golds) == expected


@pytest.mark.parametrize(
    ("value", "layout", "shown"),
    [
        (-12.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$(12.50)"),
        (1200.5, "#,##0.00\\ [$€-407]", "1,200.50 €"),
        (date(2021, 3, 5), "mm-dd-yy", "3/5/2021"),
        (datetime(2021, 3, 5), "[$-40C]d mmmm yyyy", "5 March 2021"),
        (clock(21, 5), "h:mm AM/PM", "9:05 PM"),
        (timedelta(hours=30), "[h]:mm", "30:00"),
        (1234567890123, "General", "1234567890123"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
    ],
)
def test_a_cell_reads_as_it_shows(tmp_path, value, layout, shown):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.active.cell(2, 1, value).number_format = layout
    book.save(tmp_path / "a.xlsx")
    assert read_texts(tmp_path / "a.xlsx")[0].first == shown


def test_merged_titles_and_two_line_rows_add_no_example(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Text"], ["text", "label"], ["a", "x"], [], ["b", "y"], ["c"]):
        book.active.append(row)
    for cells in ("A1:B1", "A3:A4", "B3:B4", "B5:B6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert [(each.first, each.label) for each in reading(tmp_path / "a.xlsx")] == [("a", "x"), ("b", "y"), ("c", "y")]


def test_a_huge_cell_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    path = write_csv(tmp_path / "a.csv", [["text", "label", "notes"], ["a", "x", "n " * 3_000_000]])
    with pytest.raises(InputError, match="row 2: a cell is over the limit of 5,000,000"):
        reading(path)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"<sst><si>" + b"<r><t>aaaaaa</t></r>" * 1_500_000)
    monkeypatch.setattr(openpyxl, "load_workbook", None)
    with pytest.raises(InputError, match="a cell is over the limit"):
        reading(tmp_path / "a.xlsx")


def test_predictions_are_written_as_the_name_says(cli, qa_model, tmp_path):
    ids = ["=1+1", "007", "a\x01_x0041_\tb"]
    flags = ["predict", saved(tmp_path, [{"id": key, "question": "?", "context": "Lena"} for key in ids])]
    for name in ("a.xlsx", "a.tsv", "b.json", "a.out"):
        assert cli(*flags, "--model", qa_model, "--output", tmp_path / name).code == 0
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(unescape(cell.value), cell.data_type) for cell in sheet["A"]] == [(key, "s") for key in ("id", *ids)]
    assert [cell.value for cell in sheet[2]][1:4] == ["Lena", 0, 4]
    assert pd.read_csv(tmp_path / "a.tsv", sep="\t", dtype=str)["id"].tolist() == ["'=1+1", *ids[1:]]
    lines = [json.loads(line) for line in (tmp_path / "a.out").read_text().splitlines()]
    assert json.loads((tmp_path / "b.json").read_text()) == lines
    assert cli("evaluate", flags[1], "--model", qa_model, "--sub-file", "s.xlsx", "--save-dir", tmp_path).code == 0
    assert list(pd.read_excel(tmp_path / "test_s.xlsx")) == ["Id", "Predicted"]


def test_a_file_of_questions_is_asked_of_one_text(cli, qa_model, tmp_path):
    (paper := tmp_path / "paper.txt").write_text(passage := sample()[0].context)
    questions = [example.question for example in sample()[:3]]
    path = write_csv(tmp_path / "q.csv", [["Question"], *([question] for question in questions)])
    out = cli("predict", path, "--context-file", paper, "--model", qa_model).out
    reader = Reader.from_pretrained(qa_model)
    assert [json.loads(line)["answer"] for line in out.splitlines()] == [
        reader.answer(q, passage).text for q in questions
    ]
    assert "holds passages" in cli("predict", INPUTS / "long_answers.csv", "--context-file", paper).err


def test_a_long_answer_that_was_trained_on_can_be_given(tmp_path, qa_model, caplog):
    answer = "lake " + "river " * 38 + "salt"
    rows = [{"question": "?", "context": f"{'bread ' * n}{answer} pump", "answer": answer} for n in range(6)]
    Reader.from_pretrained(qa_model).adapt(rows, lr=0.02, num_epochs=40, stride=8).save_pretrained(tmp_path)
    assert Reader.from_pretrained(tmp_path).answer("?", rows[3]["context"]).text == answer
    assert "cannot be given" not in caplog.text
    Reader.from_pretrained(qa_model, max_answer_tokens=30).adapt(rows, max_steps=0)
    assert "6 answers are over --max-answer-tokens 30" in caplog.text


def test_cut_texts_are_counted_once(cli, plain_model, tmp_path, monkeypatch):
    monkeypatch.setattr("robustqa.runtime.predicting._EXAMPLES_AT_ONCE", 2)
    texts, labels = labelled_texts(3)
    path = write_texts(tmp_path / "a.jsonl", [text + " river" * 99 * (n % 2) for n, text in enumerate(texts)], labels)
    trained = cli("finetune", path, "--model", plain_model, "--save-dir", tmp_path).err
    for log in (trained, cli("predict", path, "--model", tmp_path / "a-01").err):
        assert re.findall(r"(\d+) texts are cut to 66 tokens", log) == ["4"]


@pytest.mark.parametrize("head", [None, "ridge", "leopard"])
def test_several_labels_are_learned_and_given(cli, plain_model, tmp_path, head):
    def rows(seed):
        texts, labels = labelled_texts(20, seed)
        both = [(f"{texts[n]} {texts[n + 1]}", sorted(labels[n : n + 2])) for n in range(30)]
        return zip(*both, *((text, [label]) for text, label in zip(texts, labels, strict=True)), strict=True)

    fitted = Classifier(plain_model, head=head, lr=0.01, head_lr=0.003, max_steps=100).fit(*rows(0))
    texts, labels = rows(1)
    assert fitted.classes_.tolist() == ["food", "tools", "water"]
    assert fitted.score(texts[:30], labels[:30]) > 0.6  # no single label is right for any of these
    fitted.save_pretrained(tmp_path / "model")
    path = write_texts(tmp_path / "a.jsonl", texts, labels)
    lines = cli("predict", path, "--model", tmp_path / "model").out.splitlines()
    assert [json.loads(line)["labels"] for line in lines] == fitted.predict(texts)
    scores = json.loads(cli("evaluate", path, "--model", tmp_path / "model", "--json", "--save-dir", tmp_path).out)
    assert scores["accuracy"] == pytest.approx(100 * fitted.score(texts, labels))
