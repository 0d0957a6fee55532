"""Time the same commands at several revisions, in turn. The dependencies of each must be installed."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.harness import argument_parser, examples_in, save_results, timed
from robustqa.reports.tables import table
from robustqa.tasks.qa.download import write_squad

ROOT = Path(__file__).parents[1]
_TRAIN = "train --train-dir train --val-dir val --train-datasets race --probe-episodes 0 --head-examples 8 --keep last"
COMMANDS = {
    "training": f"{_TRAIN} --mode baseline --max-steps 4",
    "meta-training": f"{_TRAIN} --mode multi --max-steps 2 --batch-size 8 --inner-steps 2 --tasks-per-update 1",
    "inference": "predict train/race --output out.jsonl",
}


def main() -> None:
    parser = argument_parser(__doc__, "cpu")
    parser.add_argument("revisions", nargs="+", help="the first is the reference")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    seconds: dict[str, dict[str, list[float]]] = {work: {name: [] for name in options.revisions} for work in COMMANDS}
    with tempfile.TemporaryDirectory() as scratch:
        race = examples_in(options.data_dir / "oodomain_train", "race")
        write_squad(Path(scratch, "train", "race"), race)
        write_squad(Path(scratch, "val", "race"), race[:2])
        for number, name in enumerate(options.revisions):
            archive = Path(scratch, f"{number}.zip")
            subprocess.run(["git", "archive", "--output", archive, name, "robustqa"], cwd=ROOT, check=True)
            shutil.unpack_archive(archive, archive.with_suffix(""))
        for _, work, (number, name) in product(range(options.rounds), COMMANDS, enumerate(options.revisions)):
            command = [sys.executable, "-m", "robustqa", *COMMANDS[work].split(), "--model", options.model]
            command += ["--device", "cpu", "--precision", options.precision]
            places = {"PYTHONPATH": str(Path(scratch, str(number))), "ROBUSTQA_CACHE": scratch}
            run = partial(
                subprocess.run, command, cwd=scratch, env=os.environ | places, check=True, capture_output=True
            )
            seconds[work][name].append(round(timed(run)[0], 1))
            print(work, name, seconds[work][name][-1], file=sys.stderr)
    save_results(options.results_dir / "revisions.json", options.precision, {"seconds": seconds}, "cpu")
    rows = [["median seconds (range)", *options.revisions]]
    for work, by_revision in seconds.items():
        rows.append([work, *(f"{median(own):.1f} ({min(own)} to {max(own)})" for own in by_revision.values())])
    print(table(rows))


if __name__ == "__main__":
    main()
