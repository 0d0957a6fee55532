import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustqa.data.files.predictions import write_submission
from robustqa.errors import InputError
from robustqa.tasks.qa.download import write_squad
from robustqa.tasks.qa.examples import Answer
from tests.tiny import SAMPLE, read_questions, sample

JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["data", "paragraphs", "context", "qas", "id", "question", "answers"]), inner)
    ),
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = (SAMPLE / "indomain_train" / "almanac.json").read_text().replace("\n", "\r\n")
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_questions(tmp_path / "file") == sample()


def test_what_is_written_reads_back(tmp_path):
    write_squad(tmp_path / "file", sample())
    assert read_questions(tmp_path / "file") == sample()


@given(st.binary(max_size=40) | JSON.map(lambda content: json.dumps(content).encode()))
def test_junk_gives_one_line_that_names_the_file(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "junk"
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"\A.*junk: .+\Z"):
        read_questions(path)


@pytest.mark.parametrize(
    ("text", "claimed", "expected"),
    [
        ("cat", 17, Answer("cat", 17)),
        (" cat ", 16, Answer("cat", 17)),
        ("CAT", 17, Answer("CAT", 17)),
        ("cat", 25, Answer("cat", 27, mended=True)),
        ("cat", 999, Answer("cat", 27, mended=True)),
        ("cat", None, Answer("cat", 17)),  # a whole word, in the same case
        ("cat", -1, Answer("cat", 17)),
        ("dog", 3, Answer("dog", None)),
        ("", 0, Answer("", None)),
    ],
)
def test_locating_an_answer(text, claimed, expected):
    assert Answer.locate(text, "Cat scattered; a cat and a cat", claimed) == expected


def test_the_submission_is_sorted_and_its_cells_stay_text(tmp_path):
    write_submission(tmp_path / "out.csv", {"b": 'a, "b"\nç', "a": "=SUM(A1)", "c": "", "10": "-5", "9": "@x"})
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows == [["Id", "Predicted"], ["10", "'-5"], ["9", "'@x"], ["a", "'=SUM(A1)"], ["b", 'a, "b"\nç'], ["c", ""]]


def test_a_published_mrqa_file(real_data):
    examples = read_questions(real_data / "formats" / "bioasq_mrqa_first40.jsonl.gz")
    assert len({example.context for example in examples}) >= 39
    for example in examples:
        answer = example.answers[0]
        assert example.context[answer.start :].lower().startswith(answer.text.lower())
