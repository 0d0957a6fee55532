"""Few-shot classification on LEOPARD's tasks."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PositiveInt
from tqdm import tqdm

from robustqa.api import for_model, job, load_model, resolve
from robustqa.api.settings import FewShotSettings, Folder, ModelName, Names
from robustqa.data import require_format, require_writable
from robustqa.errors import InputError
from robustqa.reports.few_shot import Fit, Method, Results, few_shot_tables
from robustqa.tasks.classification.examples import TextExample
from robustqa.tasks.classification.splits import BENCHMARK_TASKS, read_eval, read_split, task_folder
from robustqa.tasks.spec import ENCODER
from robustqa.training.models.source import CHECKPOINT_FOLDER, locate_model
from robustqa.training.settings import Recipe

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner
    from robustqa.tasks.classification import few_shot

Splits = dict[tuple[str, int, int], list[TextExample]]
# The reference: a new output layer at random, and one rate for everything.
PLAIN_FINETUNING: dict[str, Any] = {"mode": "baseline", "batch_size": 10, "lr": 5e-5, "num_epochs": 5, "min_steps": 30}


class BenchmarkSettings(FewShotSettings):
    tasks: Names | None = None
    """Folders in --data-dir (default: the eleven benchmark tasks)."""
    shots: list[PositiveInt] = Field([4, 8, 16])
    """Examples of each class."""
    splits: PositiveInt = 10
    """How many training splits to use."""
    methods: list[Literal["ours", "majority", "frozen", "finetuned"]] | None = None
    """What to run (default: all). The references are the majority class, a frozen encoder with logistic
    regression, and plain fine-tuning."""
    name: str | None = None
    """What the results call the one method that is run, or ours (default: the model's name, or the reference's)."""
    reference_model: ModelName = ENCODER
    """The references' encoder."""
    results: Folder = Path("save/benchmark.jsonl")
    """Every fit is added to this file, and none is run twice. The tables show all that it holds."""
    against: str | None = None
    """The method that gains are measured from (default: frozen)."""


@job()
def benchmark(**flags: Any) -> str:
    """Few-shot accuracy on LEOPARD's tasks, beside three references and the published figures."""
    settings = resolve(BenchmarkSettings, flags)
    queries, splits, unusable = _read(settings)
    methods = settings.methods or ["majority", "frozen", "finetuned", "ours"]
    if "ours" in methods:
        locate_model(settings.model, settings.task)
    require_format(settings.results, "--results", (".jsonl", ".ndjson"))
    require_writable(settings.results, "--results")
    results, path = Results(settings.results), Path(settings.model)
    for kind in methods:
        default = (path.parent if path.name == CHECKPOINT_FOLDER else path).name if kind == "ours" else kind
        name = settings.name if settings.name and (kind == "ours" or len(methods) == 1) else default
        method, learner, decisive = _build(kind, settings)
        hardware = str(learner.encoder.hardware) if learner else ""
        results.declare(Method(method=name, settings=decisive, hardware=hardware))
        done = {fit.cell for fit in results.fits if fit.method == name}
        left = [cell for cell in splits if (*cell, len(queries[cell[0]])) not in done]
        for number, (task, shots, split) in enumerate(tqdm(left, desc=name, unit="fit", smoothing=0)):
            if learner and number and left[number - 1][0] != task:
                learner.encoder.train_only(None)  # lets go of the last task's cached outputs
            pairs = zip(method(splits[task, shots, split], asked := queries[task]), asked, strict=True)
            accuracy = round(100 * fmean(label == str(example.label) for label, example in pairs), 3)
            results.add(Fit(method=name, task=task, shots=shots, split=split, eval_rows=len(asked), accuracy=accuracy))
    comparable = [fit for fit in results.fits if fit.eval_rows == len(queries.get(fit.task, ()))]
    tables = few_shot_tables(comparable, splits, settings.against or "frozen")
    return "\n".join([tables, *(f"Unusable, and left out: {cause}" for cause in unusable)])


def _read(settings: BenchmarkSettings) -> tuple[dict[str, list[TextExample]], Splits, list[str]]:
    queries, splits, unusable = {}, {}, []
    for task in settings.tasks.split(",") if settings.tasks else BENCHMARK_TASKS:
        folder = task_folder(settings.data_dir, task)
        try:
            queries[task] = read_eval(folder, settings.eval_rows)
        except InputError as error:
            unusable.append(str(error))
            continue
        for shots, split in product(settings.shots, range(settings.splits)):
            try:
                splits[task, shots, split] = read_split(folder, shots, split)
            except InputError as error:
                unusable.append(str(error))
    if not splits:
        raise InputError(f"no usable split; {unusable[0]}")
    return queries, splits, unusable


def _build(kind: str, settings: BenchmarkSettings) -> tuple["few_shot.Method", "Learner | None", dict[str, Any]]:
    """The method, its model, and all that decides its results."""
    from robustqa.tasks.classification import few_shot

    if kind == "majority":
        return few_shot.majority, None, {}
    if kind != "ours":
        plain = {"triplet_weight": 0, "plain_head_start": "random", "text_vector": settings.text_vector or "mean"}
        settings = settings.model_copy(update=plain | {"model": settings.reference_model})
    learner = load_model(settings)
    shared = {"train_layers", "seed"} | ({"lr", "min_steps"} if settings.methods == ["finetuned"] else set())
    reference = Recipe(**PLAIN_FINETUNING | settings.model_dump(include=shared & settings.asked.keys()))

    def recipe_for(examples: Sequence[TextExample]) -> Recipe:
        return for_model(settings, learner, examples) if kind == "ours" else reference

    decisive = {"model": settings.model, "revision": learner.origin.revision if learner.origin else None}
    decisive |= {name: value for name, value in learner.task.saved_options().items() if name != "labels"}
    if kind == "frozen":
        return few_shot.frozen(learner), learner, decisive
    decisive |= recipe_for([]).model_dump(include=set(Recipe.model_fields))
    return few_shot.adapted(learner, recipe_for), learner, decisive
