"""Each command's examples, and the flags that its short help shows. The rest comes from its job in `api.jobs`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from robustqa.api.settings import JobSettings

COMMANDS = {
    "finetune": ["mine.csv", "--model save/multi-01 --preset cpu"],
    "predict": ["--model save/mine-01 new.csv --output answers.csv", '--question "Who?" --context "Lena sings"'],
    "fill": ["orders.xlsx --output filled.xlsx", "orders.csv --fields date,guest"],
    "ask": ['"When does the lease end?" contracts/', '"Who signed?" a.pdf b.docx --top-k 3 --json'],
    "serve": ["save/mine-01", "exported --port 8080"],
    "evaluate": ["labelled.csv --model save/mine-01", "--save-dir save/multi-02 --sub-file submission.csv"],
    "export": ["--model save/mine-01 --format onnx --int8"],
    "compare": ["save/baseline-01 save/multi-01"],
    "train": ["--preset cpu --run-name multi"],
    "experiment": ["--preset cpu"],
    "benchmark": ["--preset sentiment --splits 2 --eval-rows 500"],
    "analyse": ["--eval-rows 150"],
    "download": ["--task classification"],
    "demo": ["--save-dir save"],
}
_RUN = "model task preset config data_dir save_dir run_name resume mode head lr num_epochs train_layers"
COMMON_FLAGS = {
    "finetune": f"file {_RUN} fields check time_budget",
    "predict": "file model question context context_file text pair classes why top_k output abstain_threshold device",
    "evaluate": "file model save_dir data_dir eval_dir eval_split eval_datasets sub_file as_json decoder device",
    "fill": "file output fields text_column sheet model device",
    "ask": "query paths model top_k passages abstain_threshold as_json device",
    "serve": "run host port max_bytes max_queue device",
    "export": "file model output format int8 dataset",
    "train": f"{_RUN} max_steps train_datasets eval_every",
    "experiment": "model preset config data_dir save_dir finetune_datasets max_steps",
    "benchmark": "model preset config head data_dir tasks shots splits eval_rows methods name results against",
    "analyse": "model preset data_dir eval_rows triplet_weights output",
}


def job_of(command: str) -> tuple[Callable[..., Any], type[JobSettings]]:
    module = import_module(f"robustqa.api.jobs.{command}")
    return getattr(module, command), getattr(module, f"{command.title()}Settings")
