"""A file as people really save it gives the same examples as a clean one."""

import csv
import gzip
import io
import json
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustqa.data.files import limits
from robustqa.data.files.text_files import TextFile
from robustqa.data.tables.layout import Layout
from robustqa.errors import InputError
from robustqa.tasks.qa.examples import Answer, QAExample
from tests.tiny import read_questions, read_texts, write_csv

HEADER = ["question", "context", "answer"]
ROWS = [
    ["Which agent?", 'Agent 007 said "no"; then,\nhe left the café – for €5', "007"],
    ["NA", "None of them, or NA", "None"],
    ["Where?", '"Lena" sings in Ghent', "Ghent"],
]
EXPECTED = [QAExample(str(n), q, c, (Answer(a, c.index(a)),)) for n, (q, c, a) in enumerate(ROWS)]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FLAT = [
    {"id": n, "question": q, "context": c, "answers": {"text": [a], "answer_start": [c.index(a)]}}
    for n, (q, c, a) in enumerate(ROWS)
]


def delimited(rows, separator=",", end="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(rows)
    return text.getvalue()


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\r\n\r\n" for row in rows)


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def mrqa():
    passages = [
        {
            "context": c,
            "qas": [
                {"qid": str(n), "question": q, "answers": [a]}
                | {"detected_answers": [{"text": a, "char_spans": [[c.index(a), c.index(a) + len(a) - 1]]}]}
            ],
        }
        for n, (q, c, a) in enumerate(ROWS)
    ]
    return gzip.compress(lines([{"header": {"dataset": "x"}}, *passages]).encode())


UNTIDY = [["Questions, March; final"], [], [" Answer ", "", "QUESTION", "Passage"]]
UNTIDY += [cells for q, c, a in ROWS for cells in ([a, "", q, c], ["", "", "", ""])]
FILES = {
    **{
        f"{encoding}-{ord(separator)}.csv": delimited(UNTIDY, separator).encode(encoding)
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")
        for separator in ",;\t"
    },
    "excel.csv": ("sep=;\n" + delimited([HEADER, *ROWS], ";", "\n")).encode(),
    "quoted.tsv": delimited([HEADER, *ROWS], "\t").encode(),
    "indexed.tsv": pd.DataFrame(RECORDS).reset_index().to_csv(sep="\t", index=False).encode(),
    "indexed.csv": pd.DataFrame(RECORDS).to_csv().encode(),
    "nested.csv": pd.DataFrame(FLAT).to_csv(index=False).encode(),
    "packed.csv.gz": gzip.compress(delimited([HEADER, *ROWS]).encode("utf-8-sig")),
    "flat.jsonl": lines(FLAT).encode("utf-16"),
    "lines.json": lines(RECORDS).encode(),
    "array": json.dumps(RECORDS, indent=1).encode(),
    "wrapped.json": json.dumps({"data": FLAT}).encode(),
    "columns.json": pd.DataFrame(RECORDS).to_json().encode(),
    "mrqa.jsonl.gz": mrqa(),
    "flat.parquet": pd.DataFrame(FLAT).to_parquet(),
    "book.XLSX": workbook([["notes"]], UNTIDY),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_one_table(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert read_questions(tmp_path / name) == EXPECTED


@given(st.text("aé€–ñ¿\x01 ", max_size=30) | st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_text_is_read_as_it_was_saved_however_odd(tmp_path_factory, text, encoding):
    text = f"é {text}" if encoding != "cp1252" else f"é {text}".encode(encoding, "ignore").decode(encoding)
    (path := tmp_path_factory.getbasetemp() / "text").write_bytes(text.encode(encoding))
    assert TextFile.open(path, gzipped=False).read() == text


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["text", "label"], [7, 1.0], [datetime(1990, 5, 1), 2], ["a_x000D_\nb", 2.5]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    found = [(example.first, example.label) for example in read_texts(tmp_path / "a.xlsx")]
    assert found == [("007", "1"), ("1990-05-01", "2"), ("a\r\nb", "2.5")]


def test_literal_quotes_in_a_tsv_swallow_no_row(tmp_path):
    (tmp_path / "a.tsv").write_text('label\ttext\nx\t"open\ny\tplain\nx\tclosed"\n')
    assert [example.first for example in read_texts(tmp_path / "a.tsv")] == ['"open', "plain", 'closed"']


def test_an_example_is_not_taken_for_the_header(tmp_path):
    path = write_csv(tmp_path / "a.csv", [["foo", "bar"], ["I like it a lot", "comment"], ["Why is it blue", "doubt"]])
    with pytest.raises(InputError, match="the columns are 'foo', 'bar'"):
        read_texts(path)


def test_flags_name_columns_and_encodings(tmp_path):
    (tmp_path / "a.csv").write_bytes("Frage,Text,question\nкто,Лена поёт,Лена\n".encode("cp1251"))
    layout = Layout(question_column="frage", answer_column="question", encoding="cp1251")
    assert read_questions(tmp_path / "a.csv", layout) == [QAExample("0", "кто", "Лена поёт", (Answer("Лена", 0),))]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"x,y,z\n1,2,3\n", "no question column; the columns are 'x', 'y', 'z'; name one with --question-column"),
        (b"question,context,passage\n1,2,3\n", "could be in 'context' or 'passage'"),
        (b'question,context\na,b\nc,"d\ne,f\n', "row 3: a quote is never closed"),
        (b"question,context\na,b\n\nc,d,e\n", "row 4: 3 cells under 2 columns"),
        (b"question,context\n", "no examples"),
        (b'{"question": "a", "context": "b"}\n{"question"\n', "line 2, column 12"),
        (b'{"question": "a", "context": "b"}\n[1]\n', "line 2: expected named fields"),
        (b'{"context": "b", "qas": 3}\n{"context": "b", "qas": []}', "line 1: not a passage"),
        (mrqa()[:-9], "damaged gzip"),
        (FILES["flat.parquet"][:-9], "not a readable Parquet"),
        (FILES["book.XLSX"][:-99], "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_place(tmp_path, content, expected):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError) as raised:
        read_questions(tmp_path / "file")
    assert str(raised.value).startswith(str(tmp_path / "file"))
    assert expected in str(raised.value)


def test_unusable_training_rows_are_all_listed(tmp_path, caplog):
    rows = [HEADER, ["q", "Lena sings", "Otto"], ["q", "", "x"], ["q", "Lena", ""], ["q", "Lena  sings", "lena sings"]]
    path = write_csv(tmp_path / "a.csv", [*rows, *[rows[1]] * 30])
    (example,) = read_questions(path, Layout(), "required")
    assert example.answers == (Answer("Lena  sings", 0, mended=True),)
    assert all(f"row {number}" in caplog.text for number in (2, 3, 4, *range(6, 36)))
    layout = Layout(blank_is_no_answer=True)
    assert [each.impossible for each in read_questions(path, layout, "required")] == [True, False]


def test_empty_answer_lists_mean_no_answer_only_beside_real_ones(tmp_path):
    empty = FLAT[0] | {"answers": {"text": [], "answer_start": []}}
    for rows, expected in (([empty, FLAT[1]], [True, True]), ([empty, empty], [False, False])):
        (tmp_path / "a.jsonl").write_text(lines(rows))
        assert [example.labelled for example in read_questions(tmp_path / "a.jsonl")] == expected


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", b"0" * 2**21)
    repeated = pd.DataFrame([{"question": "q", "context": "c" * 2**12}] * 2**9).to_parquet()
    for content in (b"0" * 2**21, gzip.compress(b"0" * 2**21), zipped.getvalue(), repeated):
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(InputError, match="over the limit of 1 MB"):
            read_questions(tmp_path / "file")
    monkeypatch.undo()
    with pytest.raises(InputError, match="row 2: context: the text is over the limit"):
        read_questions(write_csv(tmp_path / "a.csv", [HEADER, ["q", "c" * (limits.MAX_TEXT_CHARACTERS + 1), "c"]]))


@st.composite
def damaged(draw):
    content = bytearray(FILES[draw(st.sampled_from(sorted(FILES)))])
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        content[at : at + draw(st.integers(0, 9))] = draw(st.binary(max_size=4))
    return bytes(content)


KEYS = ["data", "paragraphs", "qas", "question", "context", "answers", "text", "answer_start", "label", "id"]
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
)


@pytest.mark.parametrize("read", [read_questions, read_texts])
@given(content=st.binary(max_size=60) | damaged() | JSON.map(lambda content: json.dumps(content).encode()))
def test_any_bytes_give_records_or_one_clear_line(tmp_path_factory, read, content):
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_bytes(content)
    try:
        outcome = read(path)
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith(str(path)) if isinstance(outcome, str) else len(outcome) > 0


def test_the_published_files(real_data):
    for path in (real_data / "formats").glob("glue_*.tsv"):
        examples = read_texts(path)
        assert len(examples) == path.read_bytes().rstrip().count(b"\n"), path
        assert 2 <= len({example.label for example in examples}) <= 3, path
        assert all((example.second is None) == ("sst2" in path.name) for example in examples)
    assert {example.label for example in read_texts(real_data / "formats" / "sms_spam_latin1.csv")} == {"ham", "spam"}
    assert len({each.label for each in read_texts(real_data / "classification" / "banking77" / "test.csv")}) == 77
    for name in ("bioasq_mrqa_first40.jsonl.gz", "squad2_dev_two_articles.json", "xquad_zh_two_articles.json"):
        examples = read_questions(real_data / "formats" / name)
        assert all(example.teachable for example in examples)
        assert any(example.impossible for example in examples) == ("squad2" in name)
