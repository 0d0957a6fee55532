"""A model that can predict: a checkpoint's, or an export, which needs no torch."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from robustqa.api.loading import load_trained, task_options
from robustqa.api.settings import InferenceSettings
from robustqa.data import note_inputs
from robustqa.errors import InputError, missing_extra, reported_as
from robustqa.runtime.predicting import Predictor, with_outputs
from robustqa.runtime.rows import RowsAndLogits
from robustqa.settings import flag_name
from robustqa.training.models.source import export_in, locate_model, task_of

if TYPE_CHECKING:
    from robustqa.meta.learner import Learner

_FREE_IN_AN_EXPORT = {"abstain_threshold", "max_answer_tokens", "decoder"}


class Loaded:
    def __init__(self, learner: "Learner", dataset: str | None = None) -> None:
        self.learner, self.task, self._dataset = learner, learner.task, dataset

    def outputs(self, examples: Sequence[Any]) -> Iterable[RowsAndLogits]:
        from robustqa.meta.inference import logits_by_example

        return logits_by_example(self.learner, self.task.features(examples), self._dataset)


def require_model(settings: InferenceSettings) -> None:
    """What can be checked before loading. Its files count as the job's inputs."""
    if not (folder := export_in(settings.model)):
        locate_model(settings.model, settings.task)
        return
    note_inputs(*folder.iterdir())
    if (own := task_of(folder)) != settings.task:
        raise InputError(f"{folder}: the export is for the task {own!r}, not {settings.task!r}")
    fixed = {*settings.spec.options.model_fields, "dataset", "why"} - _FREE_IN_AN_EXPORT
    refused = [name for name in fixed if settings.given.get(name)] + ["device"] * (settings.device == "cuda")
    if refused:
        raise InputError(f"{flag_name(min(refused))}: not with an export; name the model's run folder")
    if missing := missing_extra("onnxruntime"):
        raise InputError(f"{folder}: {missing}")


def open_predictor(settings: InferenceSettings, dataset: str | None = None) -> Predictor:
    require_model(settings)
    if not (folder := export_in(settings.model)):
        predictor: Predictor = Loaded(load_trained(settings, dataset), dataset)
        if settings.task == "fields":
            predictor.task.fields_of()  # refuses a model that is not fitted to a sheet
        return predictor

    from robustqa.runtime.exported import Exported

    with reported_as(lambda cause: f"{folder}: cannot load the export: {cause}"):
        return Exported(
            folder, **{name: own for name, own in task_options(settings).items() if name in _FREE_IN_AN_EXPORT}
        )


def outputs_of(predictor: Predictor, examples: Iterable[Any], count: int) -> Iterator[tuple[Any, RowsAndLogits]]:
    pairs = with_outputs(predictor, examples)
    yield from tqdm(pairs, total=count, desc="predicting", unit="example", leave=False, delay=2, disable=None)
