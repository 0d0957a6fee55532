"""The default classifier on many small label sets, with paired intervals. Runs only what the results file lacks."""

import argparse
import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.harness import hardware_stamp
from benchmarks.labels.data import RESULTS, label_sets, read, split
from benchmarks.labels.scoring import SHOTS, STRENGTHS, Result, Runner
from robustqa.cli.processes import tune_process_memory
from robustqa.data import ResultFile
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.classification.spec import SENTENCE_ENCODER

FROZEN, MULTI_LABEL = "frozen", "multi-label"
SYSTEMS = {"shipped": None, FROZEN: SENTENCE_ENCODER, "control": "save/labels/control"}
INTENTS = ("atis", "bitext_support", "covid_questions", "hwu64", "banking77", "dstc11_finance", "dstc11_insurance")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("datasets"))
    parser.add_argument("--systems", nargs="*", default=list(SYSTEMS), help="the first is compared with the others")
    parser.add_argument("--own", type=json.loads, default={}, help='the models of more systems, as {"name": model}')
    parser.add_argument("--tune", action="store_true", help="score the training sets that are held out for tuning")
    parser.add_argument("--results-dir", type=Path, default=RESULTS)
    options = parser.parse_args()
    tune_process_memory()
    results = ResultFile(options.results_dir / f"labels{'_tuning' * options.tune}.jsonl", Result, "system")
    sets, folder = label_sets(options.data_dir, options.tune), options.data_dir / "labels"
    names, unrelated = list(sets), split(sets["poem_sentiment" if options.tune else "subjectivity"])[1]
    for system in (systems := list(dict.fromkeys([*options.systems, *options.own]))):
        done, runner = {each.set for each in results.entries if each.system == system}, None
        for name in (name for name in [*names, *[MULTI_LABEL] * (not options.tune)] if name not in done):
            runner = runner or Runner((SYSTEMS | options.own)[system], system == FROZEN)
            with runner.remembering():
                if name == MULTI_LABEL:
                    rows = read(folder / "multilabel_val" / "nlupp_banking.jsonl")
                    figures = runner.multi_label([each for each in rows if each.labels])
                else:
                    figures = runner.accuracy(sets[name], sets[names[names.index(name) - 1]])
                    figures |= runner.scope(sets[name], unrelated) if name in INTENTS else {}
            rounded = {title: [round(float(value), 3) for value in own] for title, own in figures.items()}
            results.add(Result(system=system, set=name, figures=rounded, hardware=hardware_stamp("auto")))
    with (folder / "SOURCES.tsv").open(encoding="utf-8") as file:
        kinds = {Path(row["file"]).stem: row["kind"] for row in csv.DictReader(file, delimiter="\t")}
    print("\n\n".join(report(results.entries, systems, kinds | {"banking77": "intent"})))


def report(results: Sequence[Result], systems: Sequence[str], kinds: Mapping[str, str]) -> Iterator[str]:
    """Intervals resample the sets. Logistic regression has, for each k, the strength that is best over them."""

    def means(system: str, name: str) -> dict[str, float]:
        return {own.set: fmean(own.figures[name]) for own in results if own.system == system and name in own.figures}

    columns = {system: [means(system, f"accuracy {k}") for k in SHOTS] for system in systems}
    if FROZEN in systems:
        tried = ([means(FROZEN, f"logistic {strength} {k}") for strength in STRENGTHS] for k in SHOTS)
        columns["logistic regression"] = [max(own, key=lambda each: fmean(each.values())) for own in tried]
    first, rows = columns[systems[0]], [["accuracy", *(f"k = {k}" for k in SHOTS), "mean"]]
    for system, own in columns.items():
        scores = [fmean(each.values()) for each in own]
        rows.append([system, *(f"{score:.1f}" for score in (*scores, fmean(scores)))])
        if own is not first:
            leads = [[ours[name] - theirs[name] for name in ours] for ours, theirs in zip(first, own, strict=True)]
            leads.append([fmean(each) for each in zip(*leads, strict=True)])
            rows.append(["  the first's lead", *(gain_text(*mean_with_interval(d, range(len(d)))) for d in leads)])
    yield table(rows)
    for k, ours, theirs in zip(SHOTS, first, columns.get("logistic regression", ()), strict=False):
        lost = sorted(
            f"{kinds[name]}: {name} {ours[name] - theirs[name]:.1f}" for name in ours if ours[name] < theirs[name] - 1
        )
        yield f"Lost to logistic regression by over a point, k = {k}: {'; '.join(lost) or 'none'}"
    others = {name: None for own in results for name in own.figures if not name.startswith(("accuracy", "logistic"))}
    cells = {name: [means(system, name).values() for system in systems] for name in others}
    yield table(
        [["", *systems], *([name, *(f"{fmean(own):.3f}" if own else "" for own in cells[name])] for name in cells)]
    )


if __name__ == "__main__":
    main()
