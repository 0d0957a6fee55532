import json

import numpy as np
import pytest

from robustqa.reports.few_shot import Fit, Results, few_shot_tables
from robustqa.tasks.classification.few_shot import Analysis
from tests.tiny import labelled_texts, write_texts


@pytest.fixture
def splits(tmp_path):
    for task in ("rating_books", "rating_kitchen"):
        write_texts(tmp_path / task / f"{task}_c_eval.json", *labelled_texts(10, 99))
        for split in range(2):
            for shots in (4, 16):
                write_texts(
                    tmp_path / task / f"{task}_c_train_{split}_{shots}.json", *labelled_texts(shots, split + len(task))
                )
    return tmp_path


def test_the_benchmark_resumes_and_names_an_unusable_split(cli, plain_model, splits):
    (splits / "rating_books" / "rating_books_c_train_0_16.json").write_text("[]")
    path = splits / "results.jsonl"
    flags = [
        "benchmark",
        "--model",
        plain_model,
        "--reference-model",
        plain_model,
        "--data-dir",
        splits,
        "--name",
        "mine",
    ]
    flags += ["--tasks", "rating_books,rating_kitchen", "--shots", "4,16", "--splits", 2, "--eval-rows", 21]
    flags += ["--results", path, "--precision", "fp32"]
    first = cli(*flags)
    assert "rating_books_c_train_0_16.json: the file holds no examples" in first.out
    fits = Results(path).fits
    assert len(fits) == 4 * 7
    assert {fit.eval_rows for fit in fits} == {21}
    for method in ("mine", "frozen"):
        assert np.mean([fit.accuracy for fit in fits if fit.method == method]) > 60

    kept = "".join(path.read_text().splitlines(keepends=True)[:-3])
    path.write_text(kept + '{"method": "mi')
    assert cli(*flags).out == first.out
    assert path.read_text().startswith(kept)
    assert len(Results(path).fits) == len(fits)
    assert "'mine' was run with another lr" in cli(*flags, "--lr", 0.5).err


def test_the_tables_arithmetic():
    scores = {"frozen": {"a": [10, 20], "b": [50, 50]}, "new": {"a": [20, 30], "b": [52, 52]}, "half": {"a": [1]}}
    fits = [
        Fit(method=method, task=task, shots=4, split=split, eval_rows=9, accuracy=value)
        for method, tasks in scores.items()
        for task, values in tasks.items()
        for split, value in enumerate(values)
    ]
    text = " ".join(few_shot_tables(fits, [(task, 4, split) for task in "ab" for split in (0, 1)], "frozen").split())
    assert "| a | 15.0 ± 7.1 | 25.0 ± 7.1 |" in text
    assert "| new | 38.5 ± 3.5 | +6.0 (+6.0 to +6.0) |" in text
    assert text.endswith("Not finished on these splits: half")
    assert "published" not in text


def test_ami_tells_the_dataset_from_the_rating():
    datasets, ratings = np.repeat([0, 1], 60), np.tile([0, 1, 2], 40)
    noise = np.random.default_rng(0).normal(size=(120, 2)) / 100
    by_dataset, by_rating = (
        Analysis(noise + key[:, None], None, datasets, ratings).figures(0) for key in (datasets, ratings)
    )
    assert by_dataset == pytest.approx({"dataset_ami": 1, "rating_ami": 0}, abs=0.05)
    assert by_rating == pytest.approx({"dataset_ami": 0, "rating_ami": 1}, abs=0.05)


def test_the_analysis_writes_its_picture_and_figures(cli, plain_model, splits):
    result = cli("analyse", "--model", plain_model, "--data-dir", splits, "--output", splits / "a.png", "--lr", 0.01)
    assert result.code == 0, result.err
    assert (splits / "a.png").read_bytes().startswith(b"\x89PNG")
    figures = json.loads((splits / "a.json").read_text())
    assert figures.keys() == {"0", "0.5"}
    assert f"{figures['0.5']['dataset_ami']:.3f}" in result.out
