"""The time and memory of the default classifier. Run it on an idle machine."""

import argparse
import json
import tempfile
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median

from benchmarks.harness import in_fresh_process, save_results, timed, whole_command
from benchmarks.labels.data import RESULTS, Examples, draw, label_sets, split, texts_of
from robustqa import Classifier
from robustqa.cli.processes import tune_process_memory
from robustqa.data.files.predictions import write_predictions


def _loaded(draws: list[Examples]) -> dict[str, float]:
    """Each draw has new texts, so none is remembered."""
    tune_process_memory()
    classifier, times = Classifier.from_pretrained(), []
    for rows in draws:
        texts, labels = texts_of(rows), [each.label for each in rows]
        first = timed(classifier.fit, texts, labels)[0]
        times.append((first, timed(classifier.fit, [*texts, "a new kind"], [labels[-1], *labels[1:], "new"])[0]))
    names = ("fit 100 rows, s", "correct a row and add a class, s")
    return {name: round(median(own), 2) for name, own in zip(names, zip(*times, strict=True), strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"))
    sets = label_sets(parser.parse_args().data_dir, False)
    pools = split(sets["banking77"])[0]
    draws = [draw(pools[at::3][:20], 5, 0) for at in range(3)]
    results = in_fresh_process(_loaded, draws)
    intents = [each for name in ("banking77", "hwu64", "bitext_support") for each in sets[name]]
    kept = list(dict.fromkeys(each.label for each in intents))[:150]
    pairs = zip(cycle(each for each in intents if each.label in kept), count())
    many = [{"text": f"{each.first} {number}", "label": each.label} for each, number in islice(pairs, 40_000)]
    files = {100: [{"text": each.first, "label": each.label} for each in draws[0]], 10_000: many[::4], 40_000: many}
    with tempfile.TemporaryDirectory() as scratch:
        for size, rows in files.items():
            write_predictions(path := Path(scratch, f"{size}.csv"), rows)
            results[f"finetune {size} rows"] = whole_command("finetune", path, "--save-dir", scratch)
    save_results(RESULTS / "labels_speed.json", "auto", results)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
