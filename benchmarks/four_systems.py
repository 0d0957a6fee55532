"""The QA report's experiment on a CPU: baseline, single, multi and large, validated every 5 steps by both decoders.

It trains as `robustqa experiment --preset cpu` does, and decodes each validation twice. Finished systems are kept.
"""

import copy
import json
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.harness import argument_parser, examples_in, our_learner, save_results
from robustqa.api.jobs.experiment import SYSTEMS
from robustqa.api.jobs.finetune import FinetuneSettings
from robustqa.api.jobs.train import read_to_train
from robustqa.api.recipes import resolve
from robustqa.api.runs import TrainSettings
from robustqa.encoder.packed import PackedEncoder
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.qa.spec import OUT_OF_DOMAIN
from robustqa.tasks.qa.task import QATask
from robustqa.training.adapting.fitting import start_training
from robustqa.training.evaluation import Prepared, prepare
from robustqa.training.runs.records import brief
from robustqa.training.trainer import Trainer

DECODERS = ("correct", "starter")


def start(learner: Learner, flags: TrainSettings) -> tuple[Trainer, dict[str, Prepared]]:
    training, validation = read_to_train(flags)
    return start_training(learner, training, flags, "use"), prepare(learner.task, validation, "use")


def validate(trainer: Trainer, validation: Mapping[str, Prepared]) -> tuple[dict[str, Any], list[float]]:
    """Pooled scores by decoder, and each question's F1 under the correct one."""
    trainer.refresh_heads()
    learner, task = trainer.learner, copy.copy(trainer.learner.task)
    assert isinstance(task, QATask)
    examples: list[Any] = [example for each in validation.values() for example in each.examples]
    outputs = [
        output for name, each in validation.items() for output in logits_by_example(learner, each.features, name)
    ]
    answers = {}
    for task.decoder in DECODERS:
        answers[task.decoder] = [task.predict(each, *output) for each, output in zip(examples, outputs, strict=True)]
    scores = {decoder: task.score(examples, spans) for decoder, spans in answers.items()}
    return {"step": trainer.steps_done, **scores}, [round(f1) for f1 in map(task.credit, examples, answers["correct"])]


def run(name: str, options: Namespace) -> dict[str, Any]:
    learner = our_learner(options.model, options.precision)
    given = {"preset": ["cpu"], "model": options.model, "data_dir": options.data_dir} | SYSTEMS[name] | options.flags
    trainer, _ = start(learner, resolve(TrainSettings, given | {"max_examples": options.in_domain_windows}))
    updates = len(list(trainer.steps()))
    trainer.refresh_heads()
    flags = resolve(FinetuneSettings, given)
    if isinstance(learner.encoder, PackedEncoder):
        learner.encoder.keep_frozen_outputs_in({})  # in-domain rows have filled the cache
    trainer, validation = start(learner, flags)
    curve = []
    while True:
        finished = trainer.steps_done == trainer.total_steps
        if finished or trainer.steps_done % flags.eval_every == 0:
            scores, f1 = validate(trainer, validation)
            curve.append(scores)
            print(name, scores, file=sys.stderr)
        if finished:
            asked = {"model": options.model, "in_domain_windows": options.in_domain_windows, "flags": options.flags}
            return asked | {"in_domain_updates": updates, "curve": curve, "last_f1": f1}
        trainer.step()


def plot(results: Mapping[str, Any], path: Path) -> None:
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True)
    for axes, (decoder, metric) in zip(panels.flat, product(DECODERS, ("EM", "F1")), strict=True):
        for name, result in results.items():
            axes.plot(*zip(*((at["step"], at[decoder][metric]) for at in result["curve"]), strict=True), label=name)
        axes.set_title(f"{metric}, {decoder} decoder", fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    figure.supxlabel("fine-tuning step", fontsize=11)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def summary(results: Mapping[str, Any], groups: Sequence[int]) -> str:
    first = next(iter(results))
    rows = [["EM / F1", *(f"{at}, {decoder}" for decoder in DECODERS for at in ("step 0", "last")), f"F1 over {first}"]]
    for name, result in results.items():
        gains = [ours - theirs for ours, theirs in zip(result["last_f1"], results[first]["last_f1"], strict=True)]
        scores = [brief(result["curve"][at][decoder]) for decoder in DECODERS for at in (0, -1)]
        rows.append([name, *scores, "" if name == first else gain_text(*mean_with_interval(gains, groups))])
    return table(rows)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--in-domain-windows", type=int, default=3600, help="--preset cpu draws 14,400")
    parser.add_argument("--flags", type=json.loads, default={"num_epochs": 2}, help="settings for both stages, as JSON")
    parser.add_argument("--picture", type=Path, default=Path("docs/four-systems.png"))
    options, results = parser.parse_args(arguments), {}
    for name in options.systems:
        path = options.results_dir / "four_systems" / f"{name}.json"
        kept = json.loads(path.read_text()) if path.exists() else {}
        if any(kept.get(key) != getattr(options, key) for key in ("model", "in_domain_windows", "flags")):
            save_results(path, options.precision, run(name, options))
        results[name] = json.loads(path.read_text())
    plot(results, options.picture)
    print(summary(results, [each.group for each in examples_in(options.data_dir / "oodomain_val", OUT_OF_DOMAIN)]))


if __name__ == "__main__":
    main()
