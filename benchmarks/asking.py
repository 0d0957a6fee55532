"""`ask` over a folder of all of a dataset's passages, and over long documents. Runs only what the results lack."""

import argparse
import json
import random
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, median
from typing import Any

from benchmarks.harness import save_results, timed
from robustqa import Documents
from robustqa.api.documents import MATCH_WEIGHT, NOT_FOUND_LEAD, Reading, ranked
from robustqa.cli.processes import tune_process_memory
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.runtime.predicting import with_outputs
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.metrics import f1
from robustqa.tasks.qa.spec import QA

SCORED, TUNING = ("indomain_val/squad", "extra_val/bioasq"), ("indomain_train/squad", "extra_train/bioasq")
_TUNING_QUESTIONS, _TUNING_PASSAGES = 120, 600
_PAGES, _PAGE, _LONG_PAGES, _LONG_QUESTIONS, _TIMED = 1000, 3000, 12, 30, 5


def indexed(texts: Sequence[str], **flags: Any) -> Documents:
    """Each text is the file of its number."""
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            Path(folder, f"{number}.txt").write_text(text, encoding="utf-8")
        return Documents(folder, **flags)


def credit(example: QAExample, readings: Sequence[Reading], *rule: float) -> float:
    found = ranked(readings, *rule or (MATCH_WEIGHT, NOT_FOUND_LEAD))
    return 100 * f1(found[0].answer, example.golds) if found else 0


def read_whole(documents: Documents, examples: Sequence[QAExample]) -> list[float]:
    """Every window of each example's own passage."""
    predictor = documents._predictor
    return [
        100 * f1(predictor.task.predict(own, *out).text, own.golds) for own, out in with_outputs(predictor, examples)
    ]


def without_its_file(example: QAExample, readings: Sequence[Reading], texts: Sequence[str]) -> list[Reading]:
    """And without any other passage that holds the answer."""
    golds = [gold.lower() for gold in example.golds]
    return [
        own
        for own in readings
        if texts[int(own.passage.path.stem)] != example.context
        and not any(gold in own.passage.text.lower() for gold in golds)
    ]


def folder(examples: Sequence[QAExample], model: dict[str, str]) -> dict[str, Any]:
    texts = list(dict.fromkeys(each.context for each in examples))
    documents = indexed(texts, **model)
    pairs, given = [(each, documents.read(each.question)) for each in examples], read_whole(documents, examples)
    ours, rule = [credit(*pair) for pair in pairs], (MATCH_WEIGHT, NOT_FOUND_LEAD)
    gain = mean_with_interval(
        [one - two for one, two in zip(ours, given, strict=True)], [own.group for own in examples]
    )
    return {
        "questions": len(examples),
        "passages": len(texts),
        "F1": fmean(ours),
        "F1 with the right passage": fmean(given),
        "difference": gain_text(*gain),
        "not found, %": 100 * fmean(not ranked(own, *rule) for _, own in pairs),
        "not found where the answer is taken away, %": 100
        * fmean(not ranked(without_its_file(*pair, texts), *rule) for pair in pairs),
    }


def long_document(examples: Sequence[QAExample]) -> tuple[str, list[QAExample]]:
    """The first passages, joined, and questions on them."""
    texts: list[str] = []
    for text in dict.fromkeys(each.context for each in examples):
        texts += [text] * (sum(map(len, texts)) < _LONG_PAGES * _PAGE)
    whole = "\n\n".join(texts)
    own = [QAExample(each.id, each.question, whole, each.answers) for each in examples if each.context in texts]
    return whole, random.Random(0).sample(own, min(len(own), _LONG_QUESTIONS))


def long_scores(examples: Sequence[QAExample], model: dict[str, str]) -> dict[str, Any]:
    text, asked = long_document(examples)
    documents = indexed([text], **model)
    ours, whole = [credit(own, documents.read(own.question)) for own in asked], read_whole(documents, asked)
    gain = mean_with_interval([one - two for one, two in zip(ours, whole, strict=True)], range(len(ours)))
    return {
        "questions": len(asked),
        "F1": fmean(ours),
        "F1 of every window": fmean(whole),
        "difference": gain_text(*gain),
    }


def speed(data_dir: Path, model: dict[str, str]) -> dict[str, float]:
    examples = QA.examples(data_dir / TUNING[0])
    news = QA.examples(data_dir / "indomain_train/newsqa")  # SQuAD's passages alone are under 1,000 pages
    text = "\n\n".join(dict.fromkeys(each.context for each in (*examples, *news)))
    pages = [text[at * _PAGE :][:_PAGE] for at in range(_PAGES)]
    assert pages[-1]
    opening, documents = timed(lambda: indexed(pages, **model))
    times = [timed(documents.ask, each.question)[0] for each in examples[:400:20]]
    text, asked = long_document(QA.examples(data_dir / SCORED[0]))
    documents = indexed([text], **model)
    ratios = (timed(read_whole, documents, [own])[0] / timed(documents.ask, own.question)[0] for own in asked[:_TIMED])
    found = {"loading and indexing, s": opening, "median question, s": median(times), "slowest question, s": max(times)}
    return found | {"times as fast as every window": median(ratios)}


def tune(data_dir: Path, model: dict[str, str]) -> None:
    cases = []
    for examples in (QA.examples(data_dir / name) for name in TUNING):
        texts = list(dict.fromkeys(each.context for each in examples))[:_TUNING_PASSAGES]
        documents = indexed(texts, passages=8, **model)
        asked = random.Random(0).sample([each for each in examples if each.context in texts], _TUNING_QUESTIONS)
        cases += [(each, own := documents.read(each.question), without_its_file(each, own, texts)) for each in asked]
    for count, *rule in product((3, 4, 6, 8), (0, 10, 20, 40), (2, 5, 8, 12, 100)):
        score = fmean(credit(each, own[:count], *rule) for each, own, _ in cases)
        refused = 100 * fmean(not ranked(others[:count], *rule) for *_, others in cases)
        print(f"{count} passages, weight and lead {rule}: F1 {score:.1f}; rightly not found {refused:.0f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scores", "speed", "tune"], help="run `speed` on an idle machine")
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"))
    parser.add_argument("--model", help="such as an int8 export of the default reader")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "asking.json")
    options = parser.parse_args()
    tune_process_memory()
    model = {"model": options.model} if options.model else {}
    if options.part == "tune":
        return tune(options.data_dir, model)
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    own = results.setdefault(Path(options.model or "default").name, {})
    parts: dict[str, Any] = {"speed": lambda: speed(options.data_dir, model)}
    if options.part == "scores":
        parts = {
            f"{score.__name__}: {name}": lambda score=score, name=name: score(
                QA.examples(options.data_dir / name), model
            )
            for score, name in product((folder, long_scores), SCORED)
        }
    for title in (title for title in parts if title not in own):
        own[title] = {
            name: round(value, 2) if isinstance(value, float) else value for name, value in parts[title]().items()
        }
        save_results(options.results, "auto", results)
    return print(json.dumps(own, indent=1))


if __name__ == "__main__":
    main()
