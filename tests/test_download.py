"""`robustqa download`, against a server on the loopback interface."""

import gzip
import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from robustqa.tasks.qa import download
from robustqa.tasks.qa.examples import Answer, QAExample
from tests.tiny import read_questions


def mrqa_file(name):
    lines = [{"header": {"dataset": name}}]
    for passage in range(150):
        detected = [{"text": "Ghent", "char_spans": [[14, 18]]}]
        questions = [
            {
                "qid": f"{name}-{passage}-{n}",
                "question": "Where?",
                "answers": ["Ghent", "Gent"],
                "detected_answers": detected,
            }
            for n in range(1 + passage % 3)
        ]
        lines.append({"context": f"Lena sings in Ghent ({passage})", "qas": questions})
    return gzip.compress("\n".join(map(json.dumps, lines)).encode())


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def fetch(tmp_path, monkeypatch, cli):
    sources = []
    for source in download.SOURCES:
        path = tmp_path / "served" / f"{source.remote}.jsonl.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(mrqa_file(source.dataset))
        sources.append(replace(source, md5=hashlib.md5(path.read_bytes()).hexdigest()))
    monkeypatch.setattr(download, "SOURCES", sources)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield partial(
            cli, "download", "--base-url", f"http://127.0.0.1:{server.server_port}", "--data-dir", tmp_path / "data"
        )
        server.shutdown()


def test_lays_out_the_course_folders(fetch, tmp_path):
    result = fetch()
    assert result.code == 0
    assert "not the course's own" in result.out
    for folder in ("indomain_train", "indomain_val"):
        assert {path.name for path in (tmp_path / "data" / folder).iterdir()} == {"squad", "newsqa", "nat_questions"}
    for name in ("race", "duorc", "relation_extraction"):
        train, val, test, labelled = (
            read_questions(tmp_path / "data" / folder / name) for folder in download.TARGET_FOLDERS
        )
        assert (len(train), len(val), len(test)) == (127, 128, 45)
        assert len({example.id for example in train + val + test}) == 300
        assert sum(len({example.context for example in part}) for part in (train, val, test)) == 150
        assert train[0].answers == labelled[0].answers == (Answer("Ghent", 14), Answer("Gent", None))
        assert test == [replace(example, answers=()) for example in labelled]


def test_keeps_existing_data_and_follows_the_seed(fetch, tmp_path):
    path = tmp_path / "data" / "oodomain_train" / "race"
    fetch()
    first = path.read_bytes()
    assert "--overwrite" in fetch("--seed", 1).err
    assert path.read_bytes() == first
    fetch("--seed", 1, "--overwrite")
    assert path.read_bytes() != first
    fetch("--overwrite")
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    ("damage", "cause"), [(lambda path: path.write_bytes(b"x"), "MD5"), (lambda path: path.unlink(), "404")]
)
def test_a_bad_download_names_the_file_and_lays_out_nothing(fetch, tmp_path, damage, cause):
    damage(tmp_path / "served" / "dev" / "RACE.jsonl.gz")
    result = fetch()
    assert result.code == 2
    assert "RACE.jsonl.gz" in result.err.splitlines()[-1]
    assert cause in result.err.splitlines()[-1]
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["mrqa"]


def test_the_split_is_exact_even_when_no_whole_passage_fits(caplog):
    examples = [QAExample(str(index), "?", str(index // 10)) for index in range(400)]
    parts = download.split_by_passage(examples, 0)
    assert [len(part) for part in parts] == [127, 128, 145]
    assert {example for part in parts for example in part} == set(examples)
    assert "shared by two splits" in caplog.text
