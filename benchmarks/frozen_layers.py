"""What `--preset cpu` costs in F1: the out-of-domain fine-tune with the preset, and with every layer trained."""

import json
import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.commands import run_command
from benchmarks.harness import argument_parser, save_results
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.training.runs.folder import RunFolder
from robustqa.training.runs.records import Summary

RECIPES = {"cpu": ["--preset", "cpu"], "all_layers": []}


def finished_run(options: Namespace, parent: Path, name: str, seed: int) -> tuple[Summary, float]:
    """With its peak memory in GB. It validates at the start and the end only, so no step is chosen on that data."""
    folder = parent / f"{name}-{seed}"
    if not (folder / "cost.json").exists():
        flags = ["--data-dir", options.data_dir, "--seed", seed, "--eval-every", 10**6, "--run-name", "run"]
        (folder / "cost.json").write_text(json.dumps(run_command(options, folder, "finetune", *flags, *RECIPES[name])))
    return RunFolder(max(folder.glob("run-*"))).summary(), json.loads((folder / "cost.json").read_text())["peak_gb"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--runs-dir", type=Path, help="keep the runs here, and reuse those that have finished")
    options = parser.parse_args()
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in RECIPES}
    credits: dict[str, list[list[float]]] = {name: [] for name in RECIPES}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in options.seeds:
            for name in RECIPES:
                summary, peak = finished_run(options, options.runs_dir or Path(scratch), name, seed)
                runs[name].append({"seed": seed, "peak_gb": peak, "last": summary.last.scores.model_dump()})
                credits[name].append([each.credit for each in summary.credits])
    gaps = np.mean(credits["cpu"], 0) - np.mean(credits["all_layers"], 0)
    gap, low, high = mean_with_interval(list(gaps), [each.group for each in summary.credits])
    results = {"start": summary.first.scores.model_dump(), "runs": runs, "f1_gap": gap, "interval": [low, high]}
    save_results(options.results_dir / f"frozen_layers_{options.precision}.json", options.precision, results)
    for name, seeds in credits.items():
        print(f"{name}: last-step F1 {', '.join(f'{fmean(seed):.1f}' for seed in seeds)}")
    print(f"cpu minus all layers: {gain_text(gap, low, high)}")


if __name__ == "__main__":
    main()
