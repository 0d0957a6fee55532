"""What `--preset cpu` costs in F1: the out-of-domain fine-tune with two layers trained, and with all of them."""

import json
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.commands import run_command
from benchmarks.harness import argument_parser, save_results
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.training.run_folder import RunFolder

RECIPES = {"cpu": ["--preset", "cpu"], "all_layers": []}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--runs-dir", type=Path, help="keep the runs here, and reuse those that have finished")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs: dict[str, list[dict[str, object]]] = {name: [] for name in RECIPES}
        credits: dict[str, list[list[float]]] = {name: [] for name in RECIPES}
        for seed in options.seeds:
            for name, flags in RECIPES.items():
                folder = (options.runs_dir or Path(scratch)) / f"{name}-{seed}"
                if not (folder / "cost.json").exists():
                    common = [
                        "--data-dir",
                        options.data_dir,
                        "--seed",
                        seed,
                        "--eval-every",
                        10**6,
                        "--run-name",
                        "run",
                    ]
                    cost = run_command(options, folder, "finetune", *common, *flags)
                    (folder / "cost.json").write_text(json.dumps(cost))
                summary = RunFolder(max(folder.glob("run-*"))).summary()
                cost = json.loads((folder / "cost.json").read_text())
                runs[name].append({"seed": seed, **cost, "last": summary.last.scores.model_dump()})
                credits[name].append([held.credit for held in summary.credits])
    gaps = np.mean(credits["cpu"], 0) - np.mean(credits["all_layers"], 0)
    gap, low, high = mean_with_interval(list(gaps), [held.group for held in summary.credits])
    results = {"runs": runs, "f1_gap": gap, "interval": [low, high]}
    save_results(options.results_dir / "frozen_layers.json", options.precision, results)
    for name, seeds in credits.items():
        print(f"{name}: last-step F1 {', '.join(f'{fmean(seed):.1f}' for seed in seeds)}")
    print(f"cpu minus all layers: {gain_text(gap, low, high)}")


if __name__ == "__main__":
    main()
