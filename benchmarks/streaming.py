"""CPU time and peak memory of `robustqa predict` as its input grows, with a tiny model."""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path

from benchmarks.harness import in_fresh_process, peak_memory_gb, save_results
from robustqa.cli.main import main as robustqa

ROOT = Path(__file__).parents[1]


def _predict(path: Path) -> dict[str, float]:
    from robustqa.training import checkpoint  # noqa: F401 (imports are not what grows)

    output = path.with_name("out.jsonl")
    flags = ["--model", str(ROOT / "tests/formats/run-1"), "--output", str(output), "--precision", "fp32"]
    started = time.process_time()
    code = robustqa(["predict", str(path), *flags])
    seconds = time.process_time() - started
    if code:
        raise RuntimeError(f"predicting {path} failed")
    with output.open() as lines:
        return {"lines": sum(1 for _ in lines), "seconds": round(seconds, 1), "peak_gb": round(peak_memory_gb(), 3)}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for title, rows, words in (("10,000 rows", 10_000, 8), ("100,000 rows", 100_000, 8), ("1 MB", 1, 175_000)):
            path = Path(scratch, "in.csv")
            with path.open("w", newline="") as file:
                writer = csv.writer(file)
                writer.writerow(["question", "context"])
                writer.writerows(["where?", f"{'river ' * words}{number}"] for number in range(rows))
            results[title] = in_fresh_process(_predict, path)
            print(title, json.dumps(results[title]), flush=True)
    save_results(ROOT / "benchmarks" / "results" / "streaming.json", "fp32", results)


if __name__ == "__main__":
    main()
