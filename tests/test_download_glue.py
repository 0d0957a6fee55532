"""`robustqa download --task classification`, against local stand-ins for the hub and for GitHub."""

import json
import threading
import zipfile
from functools import partial
from http.server import ThreadingHTTPServer

import pytest
from datasets import ClassLabel, Dataset

from robustqa.tasks.classification.splits import read_split
from tests.test_download import Quiet
from tests.tiny import read_texts

COLUMNS = {
    "mnli": "premise hypothesis",
    "mrpc": "sentence1 sentence2",
    "qnli": "question sentence",
    "qqp": "question1 question2",
    "rte": "sentence1 sentence2",
    "sst2": "sentence",
    "snli": "premise hypothesis",
}


def write_hub_dataset(folder, names):
    configs = []
    for name in names:
        splits = ["train", "validation_matched", "validation_mismatched"] if name == "mnli" else ["train", "validation"]
        for split in splits:
            rows = {column: [f"{split} {column} {n}" for n in range(11)] for column in COLUMNS[name].split()}
            dataset = Dataset.from_dict(rows | {"label": [0, 1] * 5 + [-1]})
            dataset.cast_column("label", ClassLabel(names=["no", "yes"])).to_parquet(folder / name / f"{split}.parquet")
        files = [{"split": split, "path": f"{name}/{split}.parquet"} for split in splits]
        configs.append({"config_name": name, "data_files": files})
    (folder / "README.md").write_text(f"---\n{json.dumps({'configs': configs})}\n---\n")


@pytest.fixture
def fetch(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    write_hub_dataset(tmp_path / "glue", list(COLUMNS)[:-1])
    write_hub_dataset(tmp_path / "snli", ["snli"])
    with zipfile.ZipFile(tmp_path / "leopard.zip", "w") as archive:
        rows = json.dumps([{"sentence1": "a", "label": "x"}, {"sentence1": "b", "label": "y"}])
        for name in ("top/data/json/conll/conll_c_train_0_4.json", "../stray_eval.json", "top/code.py"):
            archive.writestr(name, rows)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        sources = ["--glue-source", tmp_path / "glue", "--snli-source", tmp_path / "snli"]
        sources += ["--leopard-url", f"http://127.0.0.1:{server.server_port}/leopard.zip"]
        yield partial(cli, "download", "--task", "classification", "--data-dir", tmp_path / "data", *sources)
        server.shutdown()


def test_lays_out_what_training_and_the_benchmark_read(fetch, tmp_path):
    result = fetch()
    assert "glue_train/snli: 10 rows; left out 1" in result.err
    data = tmp_path / "data"
    first = read_texts(data / "glue_train" / "qnli.jsonl")[0]
    assert (first.first, first.second, first.label) == ("train question 0", "train sentence 0", "no")
    train, val = ({e.first for e in read_texts(data / f / "mnli_mismatched.jsonl")} for f in ("glue_train", "glue_val"))
    assert (len(train | val), train & val) == (10, set())
    assert len(read_split(data / "leopard" / "conll", 4, 0)) == 2
    assert len([path for path in data.rglob("*") if path.is_file()]) == 17
    assert "already exists" in fetch().err


@pytest.mark.parametrize("lost", ["leopard.zip", "glue/rte/train.parquet"])
def test_a_failure_leaves_nothing(fetch, tmp_path, lost):
    (tmp_path / lost).unlink()
    assert fetch().code == 2
    assert not list((tmp_path / "data").iterdir())
