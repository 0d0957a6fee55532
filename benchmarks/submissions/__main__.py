"""Train a system in two stages, score it on the target domains' labelled files, and write its submission. It resumes.

The first stage never sees the target domains, so its settings are chosen on their training files (`--tune`).
"""

import json
import shutil
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import argument_parser, examples_in, hardware_stamp, our_learner
from benchmarks.qa_rows import RELATIONS
from benchmarks.stores import digest
from benchmarks.submissions.data import write_folder
from benchmarks.submissions.report import Line, report
from benchmarks.submissions.teacher import TAUGHT, write_taught
from robustqa.api.jobs.evaluate import evaluate
from robustqa.api.jobs.finetune import finetune
from robustqa.api.jobs.train import train
from robustqa.api.runs import Run
from robustqa.cli.processes import tune_process_memory
from robustqa.data import ResultFile
from robustqa.heads.head import Head
from robustqa.tasks.qa.metrics import f1
from robustqa.tasks.qa.spec import IN_DOMAIN, OUT_OF_DOMAIN, SQUAD_MODEL, STRONG_READER
from robustqa.training.checkpoint import save_learner


class System(NamedTuple):
    model: str
    train: dict[str, Any]
    finetune: dict[str, Any]
    file: str


_EPISODES = {"mode": "multi", "mlp_init": "prototype", "excerpt": 0, "mentions": "all", "batch_size": 16}
_EPISODES |= {"inner_steps": 1, "adapt_layers": 0, "tasks_per_update": 1, "support_weight": 1}
_EPISODES |= {"train_datasets": f"{IN_DOMAIN},{RELATIONS},{TAUGHT}", "max_steps": 1200, "train_layers": 6}
_EPISODES |= {"lr": 3e-5, "head_lr": 3e-4, "mix": 1, "gated": False, "new_head": None}
SYSTEMS = {
    "leopard": System(
        SQUAD_MODEL,
        _EPISODES,
        {"mode": "multi", "head_lr": 1e-4, "head_examples": 128},
        "test_submission_leopard.csv",
    ),
    "best": System(
        STRONG_READER,
        {"mode": "baseline", "train_datasets": RELATIONS, "train_layers": 6, "num_epochs": 1, "mix": 0.5},
        {},
        "test_submission.csv",
    ),
}
_UNWATCHED = {"keep": "last", "eval_every": 10**6, "val_examples": 2, "probe_episodes": 0}


def finished(job: Callable[..., Run], save_dir: Path, flags: Mapping[str, Any]) -> Path:
    """The run that has these flags."""
    if (folder := save_dir / f"{digest(flags)}-01").exists():
        return job(resume=folder).path
    return job(**flags, save_dir=save_dir, run_name=digest(flags)).path


def without_head(model: str, options: Namespace) -> str:
    if not (encoder := options.save_dir / digest(model)).exists():
        learner = our_learner(model, options.precision)
        learner.use_head(Head())
        save_learner(learner, encoder)
    return str(encoder)


def first_stage(model: str, flags: Mapping[str, Any], options: Namespace) -> Path:
    write_folder(options.data_dir, data := options.save_dir / "data")
    return trained_on(data, model, flags, options)


def trained_on(data: Path, model: str, flags: Mapping[str, Any], options: Namespace) -> Path:
    """`flags` are those of `train`, and two more.

    A generated head is the whole head, unless "gated" keeps the reader's own beside it. "new_head" has the flags of
    one more run, which starts from the encoder alone.
    """
    flags = dict(flags)
    gated, new_head = flags.pop("gated", False), flags.pop("new_head", None)
    if TAUGHT in flags["train_datasets"].split(","):
        write_taught(options.data_dir, data, options.precision)
    start = model if gated or flags["mode"] == "baseline" else without_head(model, options)
    own = {"model": start, "train_dir": data, "val_dir": data, "precision": options.precision}
    run = finished(train, options.save_dir, _UNWATCHED | own | flags)
    return trained_on(data, str(run), flags | new_head, options) if new_head else run


def second_stage(first: Callable[[], str | Path], flags: Mapping[str, Any], options: Namespace) -> Path:
    own = {"model": first(), "preset": ["recommended"], "data_dir": options.data_dir / "qa"}
    return finished(finetune, options.save_dir, _UNWATCHED | own | {"precision": options.precision} | dict(flags))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(model=None)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("--tune", action="store_true", help="stop after the first stage")
    parser.add_argument("--submit", action="store_true", help="write test predictions; a variant has its own file")
    parser.add_argument("--domains", nargs="+", choices=OUT_OF_DOMAIN.split(","), default=OUT_OF_DOMAIN.split(","))
    parser.add_argument("--train", type=json.loads, default={}, help="other settings of the first stage, as JSON")
    parser.add_argument("--finetune", type=json.loads, default={}, help="and of the second")
    parser.add_argument("--save-dir", type=Path, default=Path("save/submissions"))
    options = parser.parse_args(arguments)
    if options.tune and options.submit:
        parser.error("--submit needs both stages, and --tune runs one")
    tune_process_memory()
    system, split = SYSTEMS[options.system], "train" if options.tune else "val"
    model, flags = options.model or system.model, (system.train | options.train, system.finetune | options.finetune)
    first = cache(partial(first_stage, model, flags[0], options))
    second = cache(partial(second_stage, first, flags[1], options))
    stages: list[tuple[Line, Callable[[], str | Path]]] = [({"train": None, "finetune": None}, lambda: model)]
    stages.append(
        ({"train": flags[0], "finetune": None if options.tune else flags[1]}, first if options.tune else second)
    )
    results = ResultFile(options.results_dir / "submissions.jsonl", Line, "model")
    score = partial(evaluate, precision=options.precision, save_dir=options.save_dir)
    domains = {name: examples_in(options.data_dir / "qa" / f"oodomain_{split}", name) for name in options.domains}
    for (recipe, trained), (name, examples) in product(stages, domains.items()):
        key = {"model": model} | recipe | {"split": split, "domain": name}
        if not any(key.items() <= line.items() for line in results.entries):
            found = score(options.data_dir / "qa" / f"oodomain_{split}" / name, model=str(trained())).predictions[name]
            scores = [round(100 * f1(span.text, each.golds)) for each, span in zip(examples, found, strict=True)]
            results.add(key | {"f1": scores, "hardware": hardware_stamp(options.precision)})
    lines = [line for line in results.entries if (line["model"], line["split"]) == (model, split)]
    print(report(lines, system.train, system.finetune, domains))
    if options.submit:
        score(model=str(second()), data_dir=options.data_dir / "qa", sub_file="submission.csv")
        file = options.results_dir / system.file
        if (model, *flags) != (system.model, system.train, system.finetune):
            file = file.with_stem(f"{file.stem}_{digest(model, *flags)}")
        shutil.copyfile(options.save_dir / "test_submission.csv", file)
        print(f"Wrote {file}")


if __name__ == "__main__":
    main()
