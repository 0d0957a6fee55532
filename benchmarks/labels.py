"""The default classifier against logistic regression on the same frozen vectors, on many small label sets."""

import argparse
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.harness import remember_encodings, save_results
from robustqa import Classifier
from robustqa.data import Layout
from robustqa.reports.intervals import gain_text, macro_mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.classification.examples import TextExample
from robustqa.tasks.classification.solving import text_vectors
from robustqa.tasks.classification.spec import CLASSIFICATION

SHOTS, DRAWS, POOL, SCORED, BINS = (1, 4, 8, 16), 3, 20, 300, 10
STRENGTHS = (1, 10, 100)
INTENTS = ("atis", "bitext_support", "covid_questions", "hwu64", "banking77")
Examples = Sequence[TextExample]


class Bench:
    def __init__(self, model: str | None) -> None:
        self.classifier = Classifier.from_pretrained(model, solver="ridge")
        self._learner = self.classifier._loaded(self.classifier._settings())
        remember_encodings(self._learner.encoder)

    def fit(self, support: Examples) -> Classifier:
        return self.classifier.fit(_texts(support), [each.label for each in support])

    def vectors(self, examples: Examples) -> NDArray[Any]:
        return text_vectors(self._learner, examples).numpy()

    def one_set(self, examples: Examples) -> Iterator[dict[str, Any]]:
        pools, scored = _split(examples)
        truth, queries = np.array([each.label for each in scored]), self.vectors(scored)
        for k, seed in ((k, seed) for k in SHOTS for seed in range(DRAWS)):
            support = _draw(pools, k, seed)
            chances = self.fit(support).predict_proba(_texts(scored))
            right = self.classifier.classes_[chances.argmax(1)] == truth
            gaps = np.bincount((BINS * chances.max(1)).astype(int), chances.max(1) - right)
            known = self.vectors(support), [each.label for each in support]
            logistic = {
                C: 100 * LogisticRegression(C=C, max_iter=500).fit(*known).score(queries, truth) for C in STRENGTHS
            }
            yield {"k": k, "ours": 100 * right.mean(), "logistic": logistic, "ECE": abs(gaps).sum() / len(truth)}

    def scope(self, examples: Examples, unrelated: Examples) -> dict[str, float]:
        """AUROC with eight examples of half the classes."""
        pools, scored = _split(examples)
        support = _draw(pools[::2], 8, 0)
        inside, fitted = [each for each in scored if each.label in {own.label for own in support}], self.fit(support)
        results = {}
        for name, outside in {
            "held-out": [each for each in scored if each not in inside],
            "unrelated": unrelated,
        }.items():
            both, truth = [*inside, *outside], [1] * len(inside) + [0] * len(outside)
            results[f"{name}, ours"] = roc_auc_score(truth, fitted.in_scope_score(_texts(both)))
            results[f"{name}, nearest row"] = roc_auc_score(
                truth, (self.vectors(both) @ self.vectors(support).T).max(1)
            )
        return results

    def multi_label(self, examples: Examples, rows: int) -> dict[str, float]:
        """Micro-F1. The reference gets the best of its strengths and class weights on the scored rows."""
        support, scored = examples[:rows], examples[-2 * SCORED :]
        marks = MultiLabelBinarizer().fit([each.labels for each in examples])
        known, truth = (marks.transform([each.labels for each in side]) for side in (support, scored))
        fits = (
            OneVsRestClassifier(LogisticRegression(C=C, class_weight=weight)).fit(self.vectors(support), known)
            for C in STRENGTHS
            for weight in (None, "balanced")
        )
        theirs = max(f1_score(truth, each.predict(self.vectors(scored)), average="micro") for each in fits)
        ours = f1_score(truth, marks.transform(self.fit(support).predict(_texts(scored))), average="micro")
        return {"ours": 100 * ours, "logistic": 100 * theirs}


def _texts(examples: Examples) -> list[Any]:
    return [each.texts for each in examples]


def _split(examples: Examples) -> tuple[list[list[TextExample]], list[TextExample]]:
    """Each class's pool to draw support from, and the scored rows."""
    by_label: dict[Any, list[TextExample]] = {}
    for each in random.Random(0).sample(distinct := list({own.group: own for own in examples}.values()), len(distinct)):
        by_label.setdefault(each.label, []).append(each)
    classes = [own for own in by_label.values() if len(own) > POOL]
    others = [each for own in classes for each in own[POOL:]]
    return [own[:POOL] for own in classes], random.Random(0).sample(others, min(SCORED, len(others)))


def _draw(pools: Sequence[Examples], k: int, seed: int) -> list[TextExample]:
    rng = random.Random(seed)
    return [each for pool in pools for each in rng.sample(pool, k)]


def _read(path: Path) -> Examples:
    pairs = path.suffix == ".jsonl" and '"text2"' in path.read_text(encoding="utf-8").partition("\n")[0]
    return CLASSIFICATION.examples(path, Layout(pair_column="text2" if pairs else None))


def report(results: dict[str, Any]) -> str:
    """Intervals resample the sets. The reference has, for each k, the strength that is best on average over them."""
    rows = [["k", "ours", "logistic regression", "gain (95%)", "ECE", "sets lost by over a point"]]
    for k in SHOTS:
        sets = {name: [fit for fit in fits if fit["k"] == k] for name, fits in results["sets"].items()}
        ours = {name: fmean(fit["ours"] for fit in own) for name, own in sets.items()}
        tried = ({name: fmean(fit["logistic"][str(C)] for fit in own) for name, own in sets.items()} for C in STRENGTHS)
        theirs = max(tried, key=lambda own: fmean(own.values()))
        gain = macro_mean_with_interval([([ours[name] - theirs[name] for name in sets], range(len(sets)))])
        error = fmean(fit["ECE"] for own in sets.values() for fit in own)
        lost = ", ".join(name for name in sets if ours[name] < theirs[name] - 1)
        means = (f"{fmean(side.values()):.1f}" for side in (ours, theirs))
        rows.append([str(k), *means, gain_text(*gain), f"{error:.3f}", lost])
    scopes = list(results["scope"].values())
    lines = [f"AUROC, {name}: {fmean(own[name] for own in scopes):.3f}" for name in scopes[0]]
    lines += [f"multi-label from {count} rows: {own}" for count, own in results["multi_label"].items()]
    return "\n".join([table(rows), *lines])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"))
    parser.add_argument("--model")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "labels.json")
    options = parser.parse_args()
    if not options.results.exists():
        bench, folder = Bench(options.model), options.data_dir / "labels"
        sets = {path.stem: _read(path) for path in sorted((folder / "val").glob("*.jsonl"))}
        sets["banking77"] = _read(options.data_dir / "classification" / "banking77" / "train.csv")
        results: dict[str, Any] = {"sets": {name: list(bench.one_set(own)) for name, own in sets.items()}}
        results["scope"] = {name: bench.scope(sets[name], _split(sets["subjectivity"])[1]) for name in INTENTS}
        with (folder / "multilabel_val" / "nlupp_banking.jsonl").open(encoding="utf-8") as file:
            several = [
                TextExample("", row["text"], label=tuple(row["labels"]))
                for row in map(json.loads, file)
                if row["labels"]
            ]
        results["multi_label"] = {rows: bench.multi_label(several, rows) for rows in (100, 500)}
        save_results(
            options.results, "auto", json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 3))
        )
    print(report(json.loads(options.results.read_text())))


if __name__ == "__main__":
    main()
