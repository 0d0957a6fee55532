"""Runs only what the results lack. All parts but `scores` need an idle machine."""

import argparse
import json
import subprocess
import sys
import venv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, cycle, islice, product
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

import robustqa
from benchmarks.exporting import stock
from benchmarks.exporting.models import PRECISIONS, TASKS, as_row, exported, questions, scored_examples
from benchmarks.exporting.serving import under_load
from benchmarks.harness import save_results, timed
from robustqa.data import read_json, write_json
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.runtime.exported import Exported
from robustqa.runtime.network import cores
from robustqa.tasks.fields.metrics import count, scores_of
from robustqa.tasks.qa.metrics import f1
from robustqa.tasks.qa.spec import STRONG_READER

_ROUNDS, _TIMED_EVERY, _REQUESTS = 11, 48, {"qa": 256, "fields": 2000, "classification": 10_000}
_INSTALLERS = ("pip", "setuptools", "pkg_resources")


class Bench:
    def __init__(self, data_dir: Path, work: Path, stock_python: str | None) -> None:
        self._data, self._work, self._stock_python = data_dir, work, stock_python
        self.contenders = [*PRECISIONS, *((*stock.NAMES, stock.WITHOUT_BF16) if stock_python else ())]

    def scores(self, task: str, name: str) -> dict[str, Any]:
        """Against the fp32 export, on the same windows and with the same decoder."""
        examples = scored_examples(task, self._data)
        (texts, credits, score), (wanted, before, _) = (self._answers(task, own, examples) for own in (name, "fp32"))
        gain = mean_with_interval(np.subtract(credits, before).tolist(), [each.group for each in examples])
        changed = 100 * fmean(one != two for one, two in zip(texts, wanted, strict=True))
        return {"rows": len(examples), "score": score, "gain by row": gain_text(*gain), "answers changed, %": changed}

    def rates(self, task: str) -> dict[str, Any]:
        """Tokens a second through the network: the median of rounds in which the contenders take turns."""
        examples = scored_examples(task, self._data)[:: _TIMED_EVERY if task == "qa" else 1][:200]
        rows = list(chain(*self._model(task, "fp32").task.cut(examples)))
        ways = [(name, 1) for name in PRECISIONS]
        ways += product(self.contenders[len(ways) :] if task == "qa" else (), {1, cores()})
        with ExitStack() as stack:
            runs = [stack.enter_context(self._runner(task, *way, rows)) for way in ways]
            seconds = np.array([[run()[0] for run in runs] for _ in range(1 + _ROUNDS)])[1:]
        # A stock set-up gets the faster of sharing a row among the cores and of a row to each.
        best = {ways[at][0]: seconds[:, at] for at in np.argsort(-np.median(seconds, 0))}
        ratios = {name: np.percentile(own / best["int8"], [25, 50, 75]).round(2).tolist() for name, own in best.items()}
        return {
            name: {"tokens a second": round(sum(map(len, rows)) / median(own)), "int8 over it, quartiles": ratios[name]}
            for name, own in best.items()
        }

    def alone(self, task: str) -> dict[str, float]:
        """The int8 export in a new environment that has only its requirements."""
        folder, home = exported(task, "int8", self._data, self._work), self._work / "environment"
        if not home.exists():
            venv.create(home, with_pip=True)
            subprocess.run([home / "bin" / "pip", "install", "--quiet", "-r", folder / "requirements.txt"], check=True)
        row = json.dumps(as_row(scored_examples(task, self._data)[0]))
        run = partial(subprocess.run, input=row, text=True, check=True, capture_output=True)
        seconds = median(timed(run, [home / "bin" / "python", "-E", folder / "predict.py"])[0] for _ in range(5))
        own, whole = _megabytes([folder]), _megabytes([folder, home])
        installers = _megabytes(path for name in _INSTALLERS for path in home.glob(f"lib/*/site-packages/{name}"))
        sizes = {"folder, MB": own, "with its environment, MB": whole, "of which pip and setuptools, MB": installers}
        return {"first answer, s": seconds} | sizes

    def serving(self, task: str) -> dict[str, Any]:
        rows = map(as_row, scored_examples(task, self._data)[:: 3 if task == "qa" else 1])
        return under_load(exported(task, "int8", self._data, self._work), list(islice(cycle(rows), _REQUESTS[task])))

    def _model(self, task: str, precision: str) -> Exported:
        return Exported(exported(task, precision, self._data, self._work))

    def _answers(self, task: str, name: str, examples: Sequence[Any]) -> list[Any]:
        """Each row's answer and credit, and the score of them all."""
        if not (path := self._work / f"{task}-{name}.json").exists():
            decoder = self._model(task, "fp32").task
            windows = list(decoder.cut(examples))
            with self._runner(task, name, cores(), list(chain(*windows))) as run:
                logits = iter(run()[1])
            found = [
                (each, decoder.predict(each, rows, [next(logits) for _ in rows]))
                for each, rows in zip(examples, windows, strict=True)
            ]
            if task == "fields":
                counts = [count(each, own.values) for each, own in found]
                credits, score = [scores_of([own])["F1"] for own in counts], scores_of(counts)["F1"]
            else:
                credits = [
                    100 * (f1(own.text, each.golds) if task == "qa" else own.label == each.label) for each, own in found
                ]
                score = fmean(credits)
            write_json(path, [[own.text for _, own in found], credits, score])
        return read_json(path, list)

    @contextmanager
    def _runner(self, task: str, name: str, streams: int, rows: Sequence[Any]) -> Iterator[Callable[[], Any]]:
        """Each call gives the seconds and the logits."""
        if name in PRECISIONS:
            network = self._model(task, name).network
            yield lambda: timed(list, network(rows))
            return
        command, work = [str(self._stock_python), "-P", stock.__file__, str(self._work)], self._work
        if not (work / stock.NAMES[-1]).exists():
            if not (work / "transformers").exists():
                robustqa.export(model=STRONG_READER, output=work, format="transformers")
            shown = chain(*self._model(task, "fp32").task.cut(questions(self._data, "train")[::16]))
            np.savez(work / "calibration.npz", *(row.input_ids for row in shown))
            subprocess.run(command, check=True, stdout=sys.stderr)
        np.savez(work / "rows.npz", *(row.input_ids for row in rows))
        with subprocess.Popen(
            [*command, name, str(streams)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as worker:

            def run() -> tuple[float, list[Any]]:
                assert worker.stdout
                print(file=worker.stdin, flush=True)
                return float(worker.stdout.readline()), list(np.load(work / "logits.npz").values())

            yield run
            worker.communicate()


def _megabytes(folders: Iterable[Path]) -> float:
    return sum(own.lstat().st_size for folder in folders for own in folder.rglob("*")) / 1e6


def _work(bench: Bench, part: str, task: str) -> Iterator[tuple[str, Callable[[], dict[str, Any]]]]:
    if part != "scores":
        yield f"{part}: {task}", partial(getattr(bench, part), task)
        return
    # Optimum's fp32 is only timed, as is OpenVINO without bf16.
    for name in (name for name in bench.contenders if name in PRECISIONS or (task == "qa" and name in stock.NAMES[1:])):
        yield f"scores: {task}, {name}", partial(bench.scores, task, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["scores", "rates", "alone", "serving"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"))
    parser.add_argument("--save-dir", type=Path, default=Path("save/exporting"))
    parser.add_argument("--stock-python", help="of the environment that stock.py describes")
    parser.add_argument("--results", type=Path, default=Path(__file__).parents[1] / "results" / "exporting.json")
    options = parser.parse_args()
    bench = Bench(options.data_dir, options.save_dir.resolve(), options.stock_python)
    results = read_json(options.results, dict) if options.results.exists() else {}
    for title, work in chain(*(_work(bench, part, task) for part in options.parts for task in options.tasks)):
        if title not in results:
            results[title] = {name: round(own, 2) if isinstance(own, float) else own for name, own in work().items()}
            save_results(options.results, "fp32", results, "cpu")
        print(title, results[title], flush=True)


if __name__ == "__main__":
    main()
