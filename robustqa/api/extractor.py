"""The public class for fields."""

import os
import time
from collections.abc import Iterable
from typing import Any, Self, cast

from robustqa.api import for_model, load_model, recipe_of, resolve
from robustqa.api.model import Model, adapt
from robustqa.api.predictors import Loaded, outputs_of
from robustqa.api.settings import AdaptSettings
from robustqa.data import Layout, Span
from robustqa.errors import InputError
from robustqa.meta.learner import Learner
from robustqa.reports.fields import FieldsVerdict
from robustqa.runtime.fields.decoding import Filled
from robustqa.tasks.fields.forecast import Forecast
from robustqa.tasks.fields.reading import PYTHON_TEXT, read_sheet, sheet_of, texts_in
from robustqa.tasks.fields.spec import FIELDS
from robustqa.tasks.fields.task import FieldsTask


class Extractor(Model):
    """Picks the same few fields out of many texts, after seeing them in a few.

    After `fit`, `recipe` holds the settings that it used, and `verdict` each field's scores on rows that were left out.
    """

    def __init__(self, learner: Learner, **settings: Any) -> None:
        self._learner, self._given, self._stepped = learner, {"task": "fields", "check": False, **settings}, False
        self.recipe: dict[str, Any] | None = None
        self.verdict: FieldsVerdict | None = None

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str] | None = None, **settings: Any) -> Self:
        """From a hub name, a checkpoint or a run folder; by default, the encoder that is meta-trained for this.

        `settings` are flags of `robustqa finetune`, such as `device`. They hold for `fit` too.
        """
        named = {} if name_or_folder is None else {"model": name_or_folder}
        resolved = resolve(AdaptSettings, {"task": "fields", **settings, **named})
        return cls(load_model(resolved), **settings | {"model": resolved.model})

    @property
    def fields(self) -> list[str]:
        return list(self._task.fields_of())

    def fit(self, texts: Any, values: Iterable[Any] | None = None, **recipe: Any) -> Self:
        """From texts, each with a mapping of fields to a value, a list or None; or from a sheet, as a file or a frame.

        `recipe` takes the flags of `finetune FILE`. Every fit starts again from the model that was loaded.
        """
        started, settings = time.monotonic(), resolve(AdaptSettings, self._given | recipe)
        if values is None:
            examples = FIELDS.examples(texts, settings, "required")
        else:
            table = sheet_of(texts, values)
            layout = Layout(text_column=PYTHON_TEXT, fields=settings.fields or list(table.columns[1:]))
            if not layout.fields:
                raise InputError("values: no row names a field")
            examples = read_sheet(table, layout, "required")
        self._learner = load_model(settings) if self._stepped else self._learner
        settings = for_model(settings, self._learner, examples)
        self._stepped = settings.max_steps != 0
        self.verdict = cast(FieldsVerdict | None, adapt(self._learner, "examples", examples, settings, started)[1])
        self.recipe = recipe_of(settings)
        return self

    def predict(self, texts: Any) -> list[dict[str, list[Span]]]:
        """For each text, each field's values, best first. An empty list means that the text has none."""
        return [dict(filled.values) for filled in self._filled(texts)]

    def label_next(self, texts: Any, count: int = 16) -> list[int]:
        """The indices of the texts most worth labelling: those with the most cells that are expected to be wrong."""
        doubts = [filled.doubt for filled in self._filled(texts)]
        return sorted(range(len(doubts)), key=lambda at: -doubts[at])[:count]

    def expected_f1(self, texts: Any) -> float | None:
        """Of what `predict` gives these texts, with no labels. None if it gives no value, or after gradient steps."""
        forecast = Forecast(self._task.calibration)
        for filled in self._filled(texts):
            forecast.add(filled)
        return forecast.f1

    @property
    def _task(self) -> FieldsTask:
        return cast(FieldsTask, self._learner.task)

    def _filled(self, texts: Any) -> Iterable[Filled]:
        examples = list(texts_in(sheet_of(texts), Layout(text_column=PYTHON_TEXT)))
        outputs = outputs_of(Loaded(self._learner), examples, len(examples))
        return (filled for _, filled in self._task.predict_all(outputs))
