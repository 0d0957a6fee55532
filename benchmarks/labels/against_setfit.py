"""SetFit and the default classifier on the same rows at k = 8. Needs `pip install setfit`, and an idle machine."""

import argparse
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from datasets import Dataset

from benchmarks.harness import hardware_stamp, timed
from benchmarks.labels.data import RESULTS, Examples, draw, label_sets, split, texts_of
from benchmarks.labels.scoring import Result
from robustqa import Classifier
from robustqa.cli.processes import tune_process_memory
from robustqa.data import ResultFile
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.classification.spec import SENTENCE_ENCODER

# One of each kind, and a second of intents. SetFit's time grows with the classes, so these have few.
SETS = "atis covid_questions causal_language global_warming_stance tweet_emotion restaurant_aspects"
SETS += " restaurant_sentiment subjectivity suggestions"


def _setfit(support: Examples) -> tuple[float, Any]:
    """With its paper's 20 iterations, and otherwise its defaults. Loading is not timed."""
    setfit, data = (
        import_module("setfit"),
        Dataset.from_list([{"text": own.first, "label": own.label} for own in support]),
    )
    model = setfit.SetFitModel.from_pretrained(SENTENCE_ENCODER)
    with tempfile.TemporaryDirectory() as scratch:
        quiet = {"report_to": "none", "save_strategy": "no", "show_progress_bar": False}
        arguments = setfit.TrainingArguments(output_dir=scratch, num_iterations=20, **quiet)
        return timed(setfit.Trainer(model=model, args=arguments, train_dataset=data).train)[0], model


def _ours(support: Examples) -> tuple[float, Any]:
    return timed(Classifier.from_pretrained().fit, texts_of(support), [each.label for each in support])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"))
    parser.add_argument("--results", type=Path, default=RESULTS / "labels_setfit.jsonl")
    options = parser.parse_args()
    tune_process_memory()
    results, sets = ResultFile(options.results, Result, "system"), label_sets(options.data_dir, False)
    systems = {"robustqa": _ours, f"SetFit {version('setfit')}": _setfit}
    _ours(draw(split(sets["mpqa"])[0], 8, 0))  # the first fit in a process also starts its libraries
    for name, system in ((name, system) for name in SETS.split() for system in systems):
        if (name, system) not in {(each.set, each.system) for each in results.entries}:
            pools, scored = split(sets[name])
            seconds, model = systems[system](draw(pools, 8, 0))
            accuracy = 100 * np.mean(np.asarray(model.predict(texts_of(scored))) == [each.label for each in scored])
            figures = {"accuracy 8": [round(accuracy, 1)], "seconds": [round(seconds, 2)]}
            results.add(Result(system=system, set=name, figures=figures, hardware=hardware_stamp("auto")))
    found = {(each.system, each.set): each.figures for each in results.entries}
    columns = [
        [found[own, name][what][0] for name in SETS.split()] for what in ("accuracy 8", "seconds") for own in systems
    ]
    rows = [*zip(SETS.split(), *columns, strict=True), ("mean", *(round(fmean(own), 2) for own in columns))]
    print(table([["", *systems, *(f"{own}, s" for own in systems)], *(list(map(str, row)) for row in rows)]))
    leads = np.subtract(columns[0], columns[1]).tolist()
    print("Our lead:", gain_text(*mean_with_interval(leads, range(len(leads)))))


if __name__ == "__main__":
    main()
