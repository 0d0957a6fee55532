"""Meta-train the classifier's encoder, or train its control. Both resume. Other flags go to `robustqa train`."""

import argparse
from pathlib import Path

from benchmarks.controls import train_or_resume
from benchmarks.labels.data import TUNING, write_folders
from robustqa.tasks.classification.spec import SENTENCE_ENCODER

RECIPE = "--task classification --solver ridge --train-datasets * --inner-steps 0 --adapt-layers 0 --tasks-per-update 1"
RECIPE += " --probe-episodes 0 --rank 32 --lr 5e-4 --batch-size 36 --max-steps 2000"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the run; one that begins with 'control' is the control")
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"))
    parser.add_argument("--save-dir", type=Path, default=Path("save/labels"))
    parser.add_argument("--hold-out", action="store_true", help="in a new --save-dir: leave out the tuning sets")
    options, others = parser.parse_known_args()
    if not (options.save_dir / "train").exists():
        write_folders(options.data_dir, options.save_dir, TUNING if options.hold_out else ())
    folders = ["--train-dir", options.save_dir / "train", "--val-dir", options.save_dir / "val"]
    flags = [*RECIPE.split(), "--model", SENTENCE_ENCODER, *folders, *others]
    raise SystemExit(train_or_resume(options.name, options.save_dir, flags))


if __name__ == "__main__":
    main()
