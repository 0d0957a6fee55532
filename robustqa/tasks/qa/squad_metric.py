"""EM and F1 behind the `evaluate` interface, with no need of the hub. Import this late: `evaluate` takes seconds."""

from statistics import fmean

import datasets
import evaluate

from robustqa.tasks.qa.metrics import exact_match, f1


class SquadMetric(evaluate.Metric):  # type: ignore[misc]
    """Predictions are strings, and each reference is a list of gold strings: empty if there is no answer."""

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="SQuAD exact match and F1, from 0 to 100.",
            citation="Rajpurkar, Zhang, Lopyrev and Liang (2016)",
            features=datasets.Features({"predictions": text, "references": datasets.List(text)}),
        )

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        metrics = {"EM": exact_match, "F1": f1}
        return {name: 100 * fmean(map(metric, predictions, references)) for name, metric in metrics.items()}
