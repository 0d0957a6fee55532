"""Each command's examples, and the flags that its short help shows. The rest comes from its job in `api.jobs`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from robustqa.api.settings import JobSettings


@dataclass(frozen=True)
class Command:
    name: str
    examples: tuple[str, ...]
    common: str = ""  # none means all

    def load(self) -> tuple[Callable[..., Any], type[JobSettings]]:
        module = import_module(f"robustqa.api.jobs.{self.name}")
        return getattr(module, self.name), getattr(module, f"{self.name.title()}Settings")


_RUN = "model task preset config save_dir run_name mode head lr num_epochs train_layers"
_COMMANDS = [
    Command(
        "finetune", ("mine.csv", "--model save/multi-01 --preset cpu"), f"file {_RUN} check time_budget data_dir resume"
    ),
    Command(
        "predict",
        ("--model save/mine-01 new.csv --output answers.csv", '--question "Who sings?" --context "Lena sings"'),
        "file model question context context_file text pair top_k output abstain_threshold device",
    ),
    Command(
        "evaluate",
        ("labelled.csv --model save/mine-01", "--save-dir save/multi-02 --sub-file submission.csv"),
        "file model save_dir data_dir eval_dir eval_split eval_datasets sub_file as_json decoder device",
    ),
    Command("export", ("--model save/mine-01 --format onnx",), "file model output format dataset"),
    Command("compare", ("save/baseline-01 save/multi-01",)),
    Command("train", ("--preset cpu --run-name multi",), f"{_RUN} max_steps data_dir train_datasets eval_every resume"),
    Command("experiment", ("--preset cpu",), "model preset config data_dir save_dir finetune_datasets max_steps"),
    Command(
        "benchmark",
        ("--preset sentiment --splits 2 --eval-rows 500",),
        "model preset config head data_dir tasks shots splits eval_rows methods name results against",
    ),
    Command("analyse", ("--eval-rows 150",), "model preset data_dir eval_rows triplet_weights output"),
    Command("download", ("--task classification",)),
    Command("demo", ("--save-dir save",)),
]
COMMANDS = {command.name: command for command in _COMMANDS}
