"""Turn a run of meta-training into a model for the package: its changes, without its datasets' heads."""

import argparse
import shutil
from pathlib import Path

from safetensors.torch import load_file, save_file

from robustqa.data import read_json, write_json
from robustqa.training.checkpoint import OWN_WEIGHTS


def ship(run: Path, output: Path, share: float) -> None:
    source = run / "checkpoint"
    shutil.copytree(source, output, dirs_exist_ok=True)
    config = read_json(source / "config.json", dict)
    manifest, weights = config["robustqa"], load_file(source / OWN_WEIGHTS)
    manifest["heads"], kept = [], ["encoder.", "head.", "step_sizes."]
    if manifest["task"] == "fields":
        manifest["options"]["domains"] = {}
    elif manifest["task"] == "qa":
        del manifest["options"]["max_answer_tokens"]  # that of the training data
    else:  # the solver chooses its own penalty and temperature
        manifest["options"]["labels"], manifest["generator"], kept = [], None, ["encoder."]
    write_json(output / "config.json", config)
    weights = {name: own for name, own in weights.items() if name.startswith(tuple(kept))}
    weights |= {name: share * own for name, own in weights.items() if name.endswith(".up")}
    weights |= {name: own.half() for name, own in weights.items() if name.startswith("head.generator.")}
    save_file(weights, output / OWN_WEIGHTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("output", type=Path, help="such as robustqa/tasks/fields/model")
    parser.add_argument("--share", type=float, default=1, help="of the weight matrices' change that is kept")
    options = parser.parse_args()
    ship(options.run, options.output, options.share)


if __name__ == "__main__":
    main()
