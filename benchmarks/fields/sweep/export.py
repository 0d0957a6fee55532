"""Turn a variant's weights into a run, for `benchmarks.shipping`. Only for variants whose network is the package's."""

import argparse
import shutil
from pathlib import Path

from safetensors.torch import load_file, save_file

from robustqa.tasks.fields.spec import SHIPPED_MODEL
from robustqa.training.checkpoint import OWN_WEIGHTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("run", type=Path)
    options = parser.parse_args()
    folder = Path(shutil.copytree(SHIPPED_MODEL, options.run / "checkpoint", dirs_exist_ok=True))
    weights, own = load_file(options.weights), load_file(Path(SHIPPED_MODEL) / OWN_WEIGHTS)
    for name in (name for name in own if not name.startswith("step_sizes.")):
        new = weights[name.removeprefix("encoder.backbone.").removeprefix("head.")]
        own[name] = new.to(own[name]).reshape(own[name].shape).contiguous()
    save_file(own, folder / OWN_WEIGHTS)


if __name__ == "__main__":
    main()
