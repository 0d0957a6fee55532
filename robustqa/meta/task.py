"""What the core needs of a kind of task."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedTokenizerBase

from robustqa.data import Case
from robustqa.encoder.pooling import EveryToken, WholeRow
from robustqa.heads.forms import Rows
from robustqa.heads.head import Output
from robustqa.meta.episodes import Episode, draw_episode, draw_tasks, split_by_group
from robustqa.meta.features import Features, Tasks
from robustqa.runtime.rows import RowsAndLogits as RowsAndLogits

# Runs the model on as many of some examples as is affordable, and gives those with their outputs.
TryModel = Callable[[Sequence[Any]], tuple[Sequence[Any], Sequence[RowsAndLogits]]]
MOST_TRIED = 512


class Prediction(Protocol):
    @property
    def text(self) -> str: ...


class Task:
    """A task writes the first six methods. The rest have defaults. Its rows and examples are its own types."""

    name: str
    metrics: ClassVar[tuple[str, ...]]
    selection_metric: ClassVar[str]
    # The transformers class that loads a checkpoint for this task, and its name for the output layer.
    stock_class: ClassVar[Any] = AutoModel
    stock_head: ClassVar[str] = "none"
    tokenizer: PreTrainedTokenizerBase
    pooling: EveryToken = WholeRow()
    form: Rows = Rows()
    usual_head = "leopard"
    couples_rows = False  # whether a row's loss depends on the rest of its batch, which then cannot be taken in parts

    def output_count(self) -> int:
        """Logits for each vector."""
        raise NotImplementedError

    def features(self, examples: Sequence[Any], cache: str = "off") -> Features[Any]:
        """`cache` is `use`, `refresh` or `off`."""
        raise NotImplementedError

    def targets(self, rows: Sequence[Any]) -> Tensor:
        """[vectors, outputs], as a head's `Support` takes them."""
        raise NotImplementedError

    def losses(self, output: Output, rows: Sequence[Any]) -> Tensor:
        """[rows]."""
        raise NotImplementedError

    def predict(self, example: Any, rows: Sequence[Any], logits: Sequence[Tensor]) -> Prediction:
        raise NotImplementedError

    def credit(self, example: Any, prediction: Prediction) -> float:
        """One example's part in the selection metric, from 0 to 100."""
        raise NotImplementedError

    # Checkpoints

    @classmethod
    def create(cls, tokenizer: PreTrainedTokenizerBase, model_max_length: int, options: Mapping[str, Any]) -> Self:
        return cls(tokenizer, model_max_length, options)  # type: ignore[call-arg]

    @classmethod
    def options_of(cls, source: str) -> dict[str, Any]:
        """The options that a model from elsewhere calls for."""
        return {}

    def saved_options(self) -> dict[str, Any]:
        """The options that a checkpoint hands back to `create`."""
        return {}

    def without_reranking(self) -> Self | None:
        """The task as an export decodes it, if that differs."""
        return None

    # Training

    def options_for(self, examples: Sequence[Any]) -> dict[str, Any]:
        """The options that these training examples call for, where no one asks for others."""
        return {}

    def review(self, examples: Iterable[Any]) -> None:
        """Warn of what will be cut or changed. A job calls this once, on all its examples."""

    def choose_outputs(self, examples: Sequence[Any], generated: bool) -> bool:
        """Take on the outputs that these training examples need. True if the model's old output layers must go."""
        return False

    def fit_before_training(self, examples: Sequence[Any], try_model: TryModel, trains_after: bool) -> None:
        """Learn from how the model does on examples that it has not yet been trained on."""

    def to_train_on(self, features: Features[Any], logits: Mapping[int, Sequence[Tensor]]) -> Features[Any]:
        """The rows that training draws. `logits` has those of the examples that the model was tried on, by owner."""
        return features

    def start_plain_head(self, layer: nn.Linear, encode: Callable[[], tuple[Tensor, Sequence[Any]]]) -> None:
        """Set a new plain layer's first weights. `encode` gives the training rows' vectors, and those rows."""

    def kinds(self, examples: Sequence[Any]) -> list[str]:
        """Each example's task within its dataset, for mode fine. "" is the rest of the dataset."""
        return [""] * len(examples)

    def draw_tasks(self, datasets: Tasks, count: int, rng: np.random.Generator) -> list[Features[Any]]:
        """The task of each episode of one update."""
        tasks = list(datasets.values())
        return [tasks[index] for index in draw_tasks([len(task) for task in tasks], count, rng)]

    def episode(self, task: Features[Any], batch_size: int, inner_steps: int, rng: np.random.Generator) -> Episode:
        return draw_episode(*split_by_group(task.sample(rng), rng), batch_size, inner_steps, rng)

    # Held-out examples

    def guess(self, training: Sequence[Any], has_output_layer: bool) -> tuple[str, Prediction] | None:
        """Where the starting model cannot predict these examples: what stands in for it, in words and as a value."""
        return None

    def calibrate(self, examples: Sequence[Any], outputs: Sequence[RowsAndLogits]) -> None:
        """Fit the decision rule. Called where `needs_calibration` says so."""

    def needs_calibration(self, examples: Sequence[Any]) -> bool:
        return False

    # Reports

    def score(self, examples: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, float]:
        """Each of `metrics`, from 0 to 100."""
        return {self.selection_metric: fmean(map(self.credit, examples, predictions))}

    def candidates(self, example: Any, output: RowsAndLogits, count: int) -> list[dict[str, Any]]:
        """Up to `count` predictions as JSON fields, best first."""
        return [{"text": self.predict(example, *output).text}]

    def explain(self, example: Any, prediction: Prediction) -> Case | None:
        return None

    def show(self, example: Any, prediction: Prediction) -> str:
        return str(self.explain(example, prediction) or prediction.text)
