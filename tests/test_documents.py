"""Reading documents, asking them, and taking a folder of them as a table."""

import csv
import json
from pathlib import Path

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

import robustqa
from robustqa import Documents, InputError, Span
from robustqa.api.documents import Reading, ranked
from robustqa.data.formats.documents import files_in, read_documents
from robustqa.tasks.qa.searching import Index, Passage, passages_of
from tests.tiny import orders, write_csv


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one, two")
    (folder / "deep").mkdir()
    (folder / "deep" / "a.txt").write_text("Zoë bakes bread in Lyon.", encoding="utf-16")
    (folder / "b.md").write_text("# Otto\n\nOtto paints in **Graz**.")
    page = "<meta charset=latin-1><style>p {}</style><p>Ida rows at K<b>ö</b>ln.<p>Next<script>hidden()</script>"
    (folder / "c.HTML").write_bytes(page.encode("latin-1"))
    word = docx.Document()
    word.add_paragraph("Prices")
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, ("valve", "12 euros"), strict=True):
        cell.text = text
    word.save(folder / "d.docx")
    with PdfPages(folder / "e.pdf") as pdf:
        for text in ("The lease is for a shop.", "The lease ends on 4 May 2031."):
            (figure := Figure()).text(0.1, 0.5, text)
            pdf.savefig(figure)
    for name in ("broken.pdf", "broken.docx", "picture.png", ".hidden.txt"):
        (folder / name).write_text("nothing of the kind")
    (folder / "blank.txt").write_text(" ")
    return folder


def test_each_kind_gives_its_visible_text_and_the_rest_are_named(folder, caplog):
    assert {own.path.name: own.pages for own in read_documents(files_in(folder))} == {
        "a.txt": ["Zoë bakes bread in Lyon."],
        "b.md": ["Otto\n\nOtto paints in Graz."],
        "c.HTML": ["Ida rows at Köln.\n\nNext"],
        "d.docx": ["Prices\n\nvalve | 12 euros"],
        "e.pdf": ["The lease is for a shop.", "The lease ends on 4 May 2031."],
    }
    assert all(name in caplog.text for name in ("broken.pdf", "broken.docx", "picture.png", "blank.txt"))


@given(st.lists(st.tuples(st.integers(1, 150), st.sampled_from([". ", " ", "\n", "\n\n"])), max_size=8))
def test_passages_are_short_and_lose_no_word(parts):
    page = "".join(" ".join(f"W{at}x{n}" for n in range(count)) + end for at, (count, end) in enumerate(parts))
    passages = list(passages_of(page))
    assert set(" ".join(passages).split()) == set(page.split()) and all(len(own) < 1200 for own in passages)


def test_the_index_finds_a_page_by_its_stems(folder):
    index = Index(read_documents(files_in(folder)))
    (first, match), (_, second) = index.best("When are leases ending?", 3)
    assert (first.path.name, first.page, match) == ("e.pdf", 2, 1) and second < 1
    assert index.best("zebra", 3) == index.best("?", 3) == []
    for question, match in (("zebra", 0), ("Who is it?", 1)):
        assert {own for _, own in index.best(question, len(index.passages))} == {match}


def test_scores_compare_across_passages():
    def reading(name, match, lead, score):
        return Reading(Passage(Path(name), None, name), match, lead, [Span(name, 0, len(name), score)])

    sure_of_nothing, right, rival = reading("no", 1, 9, 1), reading("yes", 1, -9, 0.8), reading("maybe", 0.8, -9, 0.8)
    found = ranked([sure_of_nothing, rival, right, right], 10, 0)
    assert [own.answer for own in found] == ["yes", "maybe"] and sum(own.score for own in found) < 1
    assert ranked([sure_of_nothing], 10, 0) == []


def test_the_command_gives_file_page_and_context_or_not_found(cli, qa_model, folder):
    flags = ["--model", qa_model, "--passages", 1, "--abstain-threshold"]
    (found,) = json.loads(cli("ask", "When does the lease end?", folder, *flags, 100, "--json").out)
    assert (found["file"], found["page"]) == (str(folder / "e.pdf"), 2)
    assert found["context"][found["start"] : found["end"]] == found["answer"]
    assert "e.pdf, page 2" in cli("ask", "When does the lease end?", folder, *flags, 100).out
    assert cli("ask", "When does the lease end?", folder, *flags, -100).out == "not found\n"
    assert cli("ask", "zebra", folder, *flags, 100).out == "not found\n"
    for arguments, cause in {
        ("Who?",): "where to look",
        (" ", folder): "blank",
        ("Who?", folder / "x"): "no such",
    }.items():
        assert cause in cli("ask", *arguments, "--model", "no-such/model").err
    with pytest.raises(InputError, match="no document"):
        Documents(folder / "broken.pdf", model="no-such/model")


def test_a_folder_is_a_row_for_each_file(qa_model, plain_model, folder, tmp_path):
    lines = robustqa.predict(folder, question="Where?", model=qa_model)
    assert [line["id"] for line in lines] == ["b.md", "c.HTML", "d.docx", "deep/a.txt", "e.pdf"]
    (mail := tmp_path / "mail").mkdir()
    for at, row in enumerate(rows := orders(16)):
        (mail / f"{at:02}.txt").write_text(row["text"])
    known = [["File", "amount"], *([f"{at:02}.txt", row["amount"]] for at, row in enumerate(rows[:12]))]
    write_csv(mail / "known.csv", known)
    result = robustqa.fill(mail, model=plain_model, output=tmp_path / "filled.csv")
    with result.path.open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [
            ["id", "amount"],
            *([f"{at:02}.txt", row["amount"]] for at, row in enumerate(rows)),
        ]
    write_csv(mail / "known.csv", [*known, ["gone.txt", "1"]])
    with pytest.raises(InputError, match=r"row 14: the file 'gone\.txt' is not in the folder"):
        robustqa.fill(mail, model=plain_model)


@pytest.mark.real_model
def test_the_default_reader_finds_what_is_there_and_no_more(folder):
    documents = Documents(folder)
    (found,) = documents.ask("When does the lease end?")
    assert (found.answer, found.page) == ("4 May 2031", 2)
    assert documents.ask("Who won the football match?") == []
    (folder / "rent.txt").write_text("Rent is due monthly.")
    assert Documents(folder / "rent.txt").ask("Who won the cup?") == []
