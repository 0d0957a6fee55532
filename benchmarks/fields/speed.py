"""The time and memory of fitting and filling sheets. Run it on an idle machine."""

import argparse
import csv
import json
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import in_fresh_process, save_results, timed, whole_command
from robustqa import Extractor
from robustqa.cli.processes import tune_process_memory
from robustqa.tasks.fields.examples import FieldExample


def _rows_of(sheets: Path, name: str) -> list[dict[str, str]]:
    rows: list[dict[str, str]] = []
    for split in ("train", "val"):
        with (sheets / f"{name}_{split}.csv").open(encoding="utf-8", newline="") as file:
            rows += csv.DictReader(file)
    return rows


def _loaded(rows: list[dict[str, str]], receipts: list[dict[str, str]]) -> dict[str, float]:
    tune_process_memory()
    extractor = Extractor.from_pretrained().fit(rows[:16])
    results = {f"fit {n} rows, s": median(timed(extractor.fit, rows[:n])[0] for _ in range(3)) for n in (160, 16)}
    results |= _filling(extractor, rows, "rows") | _filling(extractor.fit(receipts[:16]), receipts[16:48], "receipts")
    return {name: round(value, 3) for name, value in results.items()}


def _filling(extractor: Extractor, rows: list[dict[str, str]], name: str) -> dict[str, float]:
    texts, learner = [row["text"] for row in rows], extractor._learner
    windows = extractor._task.rows_of([FieldExample("", text) for text in texts])
    pairs = [(timed(learner.encode, windows)[0], timed(extractor.predict, texts)[0]) for _ in range(21)]
    return {
        f"filling {name}, over the encoder's rate": median(alone / whole for alone, whole in pairs),
        f"{name} filled a second": len(texts) / median(whole for _, whole in pairs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/fields"))
    sheets = parser.parse_args().data_dir / "sheets"
    rows = _rows_of(sheets, "cinema")
    results = in_fresh_process(_loaded, rows, _rows_of(sheets, "receipts"))
    with tempfile.TemporaryDirectory() as scratch:

        def saved(count: int) -> Path:
            with (path := Path(scratch, f"{count}.csv")).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in (rows * 10)[:count])])
            return path

        results["finetune 16 rows"] = whole_command("finetune", saved(16), "--save-dir", scratch)
        for count in (300, 3000):
            flags = "--model", Path(scratch, "16-01"), "--output", Path(scratch, "filled.xlsx")
            results[f"predict {count} rows"] = whole_command("predict", saved(count), *flags)
        results["finetune 64 contracts"] = whole_command(
            "finetune", sheets / "contracts_train.csv", "--save-dir", scratch
        )
    save_results(Path(__file__).parents[1] / "results" / "fields_speed.json", "auto", results)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
