"""Sheets, spans and CoNLL files, and where a typed value is in its text."""

import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustqa import InputError
from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.recipes import resolve
from robustqa.data import Layout
from robustqa.tasks.fields.matching import find_values
from robustqa.tasks.fields.spec import FIELDS
from tests.tiny import write_csv

HEADER = ["id", "text", "guest", "day"]
ROWS = [["a", "Ann and Bo come on Friday", "Ann | Bo", "friday"], ["b", "Cy comes too", "Cy", ""]]


def values(path, **layout):
    examples = FIELDS.examples(path, Layout(**layout), "required")
    return [[(m.field, *(each.text[slice(*place)] for place in m.places)) for m in each.marks] for each in examples]


@pytest.mark.parametrize(
    ("cell", "text", "found"),
    [
        ("new  york", "to New\nYork.", ["New\nYork"]),
        ("5pm", "at 5 PM", ["5 PM"]),
        ("O'Neil", "Mr O’Neil", ["O’Neil"]),
        ("Zo\u00eb", "Zoe\u0308 came", ["Zoe\u0308"]),
        ("1,200", "pay 1200.00 now", ["1200.00"]),
        ("$12.5", "RM12.50", ["12.50"]),
        ("2021-03-05", "on March 5th, 2021, or 2020-03-05", ["March 5th, 2021"]),
        ("5 March 2021", "the 5th day of March, 2021", ["5th day of March, 2021"]),
        ("2021-03-25", "25/03/21", ["25/03/21"]),
        ("Aug 21", "AUG 21,2019", ["AUG 21"]),
        ("Ann; Bo", "Bo and Ann", ["Ann", "Bo"]),
        ("Acme, Inc.", "Acme, Inc. and Acme", ["Acme, Inc."]),
        ("2", "2 at 2", ["2", "2"]),
        ("'=1", "so =1", ["=1"]),
        ("北京", "我在北京住", ["北京"]),
        ("US", "trust", []),
        ("200", "1,200 or 200.5", []),
        ("7", "007", []),
        ("3/4/2021", "3 April 2021 to 4 March 2021", []),
    ],
)
def test_a_value_is_matched_where_that_is_safe(cell, text, found):
    assert [text[start:end] for places in find_values(cell, text).values() for start, end in places] == found


@given(st.text(min_size=1).filter(str.strip), st.text())
def test_any_cell_gives_places_in_the_text(cell, text):
    assert all(0 <= start < end <= len(text) for places in find_values(cell, text).values() for start, end in places)


@pytest.mark.parametrize("count", [2, 3])
def test_a_sheet_that_ends_in_blank_rows_is_queried(tmp_path, caplog, count):
    blank = [[f"n{at}", f"Eve on Sunday {at}", "", ""] for at in range(count)]
    values(write_csv(tmp_path / "a.csv", [HEADER, *ROWS, *blank]))
    assert ("the last 3 rows are blank" in caplog.text) == (count == 3) and "last 2" not in caplog.text


def test_other_columns_and_lost_values_are_named(tmp_path, caplog):
    rows = [[*row, "urgent"] for row in [*ROWS, ["c", "Di on Monday", "Dee", "Monday"]]]
    found = values(write_csv(tmp_path / "a.csv", [[*HEADER, "priority"], *rows]))
    assert found[0] == [("guest", "Ann"), ("guest", "Bo"), ("day", "Friday")]
    assert found[2] == [("guest",), ("day", "Monday")]
    assert "not filled in: 'priority'" in caplog.text
    assert "row 4, guest: 'Dee'" in caplog.text


def test_python_values_may_be_lists_numbers_and_dates():
    rows = [{"text": "Ann pays 12.50 on 5 March 2021", "who": ["Ann"], "sum": 12.5, "day": date(2021, 3, 5)}]
    found = values([*rows, {"text": "Nobody pays", "who": [], "sum": float("nan"), "day": None}])
    assert found == [[("who", "Ann"), ("sum", "12.50"), ("day", "5 March 2021")], []]


@pytest.mark.parametrize(
    "content",
    [
        "-DOCSTART- -X- O\n\nAnn NNP B-guest\nLee NNP I-guest\nBo NNP B-guest\n\n# id = 2\non IN O\nFriday NNP I-day\n",
        "Ann\tB-guest\r\nLee\tE-guest\r\nBo\tS-guest\r\n\r\non\tO\r\nFriday\tU-day",
        '{"text": "Ann Lee Bo", "label": [[0, 7, "guest"], [8, 10, "guest"]]}\n'
        '{"text": "on Friday", "label": [[3, 9, "day"]]}',
        json.dumps(
            [
                {"data": {"text": text}, "annotations": [{"result": [{"from_name": "a", "value": v} for v in own]}]}
                for text, own in {
                    "Ann Lee Bo": [{"start": s, "end": e, "labels": ["guest"]} for s, e in ((0, 7), (8, 10))],
                    "😀 Friday": [{"start": 3, "end": 9, "text": "Friday", "labels": ["day"]}],
                }.items()
            ]
        ),
    ],
)
def test_conll_and_labelling_tools_give_the_same_fields(tmp_path, content):
    (path := tmp_path / "data").write_bytes(content.encode())
    assert resolve(FinetuneSettings, {"file": path}).task == "fields"
    assert values(path) == [[("guest", "Ann Lee"), ("guest", "Bo")], [("day", "Friday")]]


@pytest.mark.parametrize(
    ("header", "flags", "task"),
    [
        (HEADER, {}, "fields"),
        (["id", "Email", "guest", "day"], {}, "fields"),
        (["id", "text", "guest", "category"], {}, "classification"),
        (["id", "text", "guest", "category"], {"fields": "guest"}, "fields"),
        (["question", "context", "answer", "day"], {}, "qa"),
        (["question", "context", "answer", "label"], {"text_column": "context"}, "classification"),
    ],
)
def test_the_cells_decide_the_task_where_no_column_name_does(tmp_path, header, flags, task):
    assert resolve(FinetuneSettings, {"file": write_csv(tmp_path / "a.csv", [header, *ROWS]), **flags}).task == task


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["guest", "day"], ["Ann", "Friday"], ["Bo", ""]], "no text column"),
        ([[*HEADER, "time"], *ROWS], "the column 'time' has no value"),
        ([HEADER, ROWS[0]], "only one text"),
        ([["id", "text", "guest", "guest"], *ROWS], "two columns are named 'guest'"),
        ([HEADER, *ROWS, ["c", "", "Di", ""]], "row 4: text: the text is empty"),
    ],
)
@pytest.mark.parametrize("command", [["finetune", "--task", "fields"], ["fill"]])
def test_a_bad_sheet_gets_one_line_before_a_model_loads(cli, tmp_path, rows, expected, command):
    result = cli(*command, write_csv(tmp_path / "a.csv", rows), "--model", tmp_path / "no model")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert expected in result.err and "a.csv" in result.err


def test_a_named_field_must_be_a_column(tmp_path):
    with pytest.raises(InputError, match="--fields: no column 'time'"):
        values(write_csv(tmp_path / "a.csv", [HEADER, *ROWS]), fields="guest,time")
