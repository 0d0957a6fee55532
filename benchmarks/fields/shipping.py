"""Turn a run of `benchmarks.fields.training` into the package's model: its changes, without its domains' heads."""

import argparse
import shutil
from pathlib import Path

from safetensors.torch import load_file, save_file

from robustqa.data import read_json, write_json
from robustqa.tasks.fields.spec import SHIPPED_MODEL
from robustqa.training.checkpoint import OWN_WEIGHTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--share", type=float, default=1, help="of the weight matrices' change that is kept")
    parser.add_argument("--output", type=Path, default=Path(SHIPPED_MODEL))
    options = parser.parse_args()
    source = options.run / "checkpoint"
    shutil.copytree(source, options.output, dirs_exist_ok=True)
    config = read_json(source / "config.json", dict)
    config["robustqa"]["heads"], config["robustqa"]["options"]["domains"] = [], {}
    write_json(options.output / "config.json", config)
    weights = {name: own for name, own in load_file(source / OWN_WEIGHTS).items() if not name.startswith("heads.")}
    weights |= {name: options.share * own for name, own in weights.items() if name.endswith(".up")}
    save_file(weights, options.output / OWN_WEIGHTS)


if __name__ == "__main__":
    main()
