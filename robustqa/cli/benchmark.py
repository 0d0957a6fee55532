"""`robustqa benchmark`."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from robustqa.classification.recipes import PLAIN_FINETUNING
from robustqa.cli.few_shot import load_ours, task_folder
from robustqa.cli.flags import BenchmarkFlags
from robustqa.cli.outputs import require_writable_file
from robustqa.cli.presets import asked_for
from robustqa.cli.tasks import load_model
from robustqa.data.leopard import BENCHMARK_TASKS, read_eval, read_split
from robustqa.data.records import TextExample
from robustqa.errors import InputError
from robustqa.reports.few_shot_results import Fit, Method, Results
from robustqa.reports.few_shot_tables import few_shot_tables
from robustqa.training.model_source import CHECKPOINT_FOLDER, locate_model
from robustqa.training.settings import Recipe

if TYPE_CHECKING:
    from robustqa.classification import few_shot
    from robustqa.meta.learner import Learner


Splits = dict[tuple[str, int, int], list[TextExample]]


def run(flags: BenchmarkFlags, given: Mapping[str, Any]) -> None:
    require_writable_file(flags.results, "--results")
    results = Results(flags.results)
    queries, splits, unusable = _read(flags)
    methods = flags.methods or ["majority", "frozen", "finetuned", "ours"]
    if "ours" in methods:
        locate_model(flags.model, flags.task)
    for kind in methods:
        path = Path(flags.model)
        default = (path.parent if path.name == CHECKPOINT_FOLDER else path).name if kind == "ours" else kind
        name = flags.name if flags.name and (kind == "ours" or len(methods) == 1) else default
        method, learner, settings = _build(kind, flags, given)
        results.declare(
            Method(method=name, settings=settings, hardware=str(learner.encoder.hardware) if learner else "")
        )
        done = {fit.cell for fit in results.fits if fit.method == name}
        left = [cell for cell in splits if (*cell, len(queries[cell[0]])) not in done]
        for number, (task, shots, split) in enumerate(tqdm(left, desc=name, unit="fit", smoothing=0)):
            if learner and number and left[number - 1][0] != task:
                learner.encoder.train_only(None)  # lets go of the last task's cached outputs
            asked = queries[task]
            predicted = method(splits[task, shots, split], asked)
            accuracy = 100 * fmean(label == str(held.label) for label, held in zip(predicted, asked, strict=True))
            results.add(
                Fit(method=name, task=task, shots=shots, split=split, eval_rows=len(asked), accuracy=round(accuracy, 3))
            )
    comparable = [fit for fit in results.fits if fit.eval_rows == len(queries.get(fit.task, ()))]
    print(few_shot_tables(comparable, splits, flags.against or "frozen"))
    for cause in unusable:
        print(f"Unusable, and left out: {cause}")


def _read(flags: BenchmarkFlags) -> tuple[dict[str, list[TextExample]], Splits, list[str]]:
    queries, splits, unusable = {}, {}, []
    for task in flags.tasks.split(",") if flags.tasks else BENCHMARK_TASKS:
        folder = task_folder(flags, task)
        try:
            queries[task] = read_eval(folder, flags.eval_rows)
        except InputError as error:
            unusable.append(str(error))
            continue
        for shots, split in product(flags.shots, range(flags.splits)):
            try:
                splits[task, shots, split] = read_split(folder, shots, split)
            except InputError as error:
                unusable.append(str(error))
    if not splits:
        raise InputError(f"no usable split; {unusable[0]}")
    return queries, splits, unusable


def _build(
    kind: str, flags: BenchmarkFlags, given: Mapping[str, Any]
) -> tuple["few_shot.Method", "Learner | None", dict[str, Any]]:
    """The method, its model, and all that decides its results."""
    from robustqa.classification import few_shot

    if kind == "majority":
        return few_shot.majority, None, {}
    if kind == "ours":
        learner, recipe_for = load_ours(flags, given)
    else:
        plain = flags.model_copy(
            update={"triplet_weight": 0, "plain_head_start": "random", "text_vector": flags.text_vector or "mean"}
        )
        learner = load_model(plain, locate_model(flags.reference_model, flags.task))
        shared = {"train_layers", "seed"} | ({"lr", "min_steps"} if flags.methods == ["finetuned"] else set())
        chosen = flags.model_dump(include=shared & asked_for(flags, given).keys())

        def recipe_for(count: int) -> Recipe:
            return Recipe(**(PLAIN_FINETUNING | chosen))

    settings = {"model": flags.model if kind == "ours" else flags.reference_model}
    options = {name: value for name, value in learner.task.saved_options().items() if name != "labels"}
    settings |= {"revision": learner.origin and learner.origin.revision, **options}  # type: ignore[dict-item]
    if kind == "frozen":
        return few_shot.frozen(learner), learner, settings
    return few_shot.adapted(learner, recipe_for), learner, settings | recipe_for(1).model_dump()
