"""The made domains of the fields benchmark: their labels, and how training draws them."""

import json
from collections import Counter
from itertools import count
from random import Random
from types import SimpleNamespace

import pytest

from benchmarks.fields import training
from benchmarks.fields.made.concepts import Concepts
from benchmarks.fields.made.forms import form_domain
from benchmarks.fields.made.swapped import Swapped
from benchmarks.fields.made.texts import pieces_of, row_of
from benchmarks.fields.made.wordnet import WordNet
from robustqa.tasks.fields.task import FieldsTask


def values_of(row):
    return [(field, row["text"][start:end].lower()) for start, end, field in row["spans"]]


@pytest.fixture
def values():
    """Each source gives its own number."""
    numbers = count()

    def source():
        value = f"value {next(numbers)}"
        return lambda: value

    return SimpleNamespace(formal=source, worded=source)


def test_pieces_keep_the_text_and_the_first_of_overlapping_spans():
    pieces = pieces_of("to New York now", [(7, 11, "town"), (3, 11, "state"), (12, 15, "time")])
    assert row_of(pieces) == {"text": "to New York now", "spans": [[3, 11, "state"], [12, 15, "time"]]}


def test_wordnet_gives_the_commonest_sense_and_known_synonyms(tmp_path):
    (tmp_path / "index.noun").write_text("  1 the licence\nsaw n 2 1 @ 2 1 02 03\n")
    senses = [
        "01 06 n 01 tool 0 000 | a",
        "02 06 n 03 saw 0 hand_saw 0 rip 0 001 @ 01 n 0000 | @",
        "03 10 n 01 saw 0 000 | b",
    ]
    (tmp_path / "data.noun").write_text("\n".join(senses))
    wordnet = WordNet(tmp_path)
    assert (wordnet.kinds("saw"), wordnet.kinds("seen")) == (["saw.02", "tool.01"], [])
    assert wordnet.synonyms({"saw", "hand saw", "tool"}) == [["saw", "hand saw"]]


def test_a_concept_is_marked_in_every_text_and_never_beside_one_that_includes_it():
    def sentence(at):
        tool = {"starts": [8, 4, 0], "end": 14, "kinds": ["physical_entity.1", "tool.2"], "role": "nsubj"}
        vague = {"starts": [15] * 3, "end": 21, "kinds": ["idea.3"], "role": "dobj"}
        name = {"starts": [22] * 3, "end": 25, "kinds": ["PERSON"], "role": "appos"}
        return {"text": f"the big saw{at} way{at} Ann", "phrases": [tool, vague, name]}

    concepts = Concepts([sentence(at) for at in range(100, 200)])
    assert set(concepts.sentences) == {"physical_entity.1", "tool.2", "PERSON"}
    for rows in (concepts.domain(Random(seed)) for seed in range(8)):
        (spans,) = {tuple(map(tuple, row["spans"])) for row in rows}
        assert spans and len({end for _, end, _ in spans}) == len(spans)


def test_a_swapped_field_has_one_kind_of_value_in_the_old_ones_place(values):
    real = [row_of([("fly to ", None), (f"town{at}", "to"), (" now", None)]) | {"domain": "a"} for at in range(100)]
    swapped, kinds = Swapped(real, values), set()
    for rows in (swapped.domain(Random(seed)) for seed in range(8)):
        assert all(row["text"] == f"fly to {values_of(row)[0][1]} now" for row in rows)
        (kind,) = {values_of(row)[0][1][:4] for row in rows}
        kinds.add(kind)
    assert kinds == {"town", "valu"}


def test_a_forms_field_has_one_source_in_every_layout(values):
    rows = form_domain(values, [["sum", "total"], ["day", "date"]], Random(0))
    found = {pair for row in rows for pair in values_of(row)}
    assert len(found) == len(dict(found)) >= 4 and all(value.startswith("value") for _, value in found)
    assert len({row["text"] for row in rows}) > 1


def test_training_and_its_control_draw_the_same_made_and_real_texts(plain_model, domains, tmp_path, monkeypatch):
    (tmp_path / "made").mkdir()
    rows = [row_of([(f"made {at} ", None), ("river", "water")]) for at in range(12)]
    (tmp_path / "made" / "forms.jsonl").write_text(json.dumps({"rows": rows}))
    (tmp_path / "fields_train").mkdir()
    seen, rows_of = [], FieldsTask.rows_of
    monkeypatch.setattr(
        FieldsTask, "rows_of", lambda task, own: seen[-1].update(e.text for e in own) or rows_of(task, own)
    )
    folders = ["--train-dir", domains / "fields_train", "--val-dir", domains / "fields_val", "--save-dir", tmp_path]
    for name in ("meta", "control"):
        seen.append(Counter())
        flags = [name, *folders, "--made", '{"forms": 0.5}', "--model", plain_model, "--rank", 2, "--max-steps", 8]
        monkeypatch.setattr("sys.argv", ["training", *map(str, flags)])
        with pytest.raises(SystemExit, match="0"):
            training.main()
    assert seen[0] == seen[1] and {text.startswith("made") for text in seen[0]} == {True, False}
