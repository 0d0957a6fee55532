"""A reader adapted to a sheet's fields, each asked as a question: a case with much to learn. It resumes."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

import numpy as np

from benchmarks.fields.data import SHEETS, Sheet, sheet, tuning_sheets
from benchmarks.harness import argument_parser, hardware_stamp
from robustqa import Reader
from robustqa.data.files.json_files import ResultFile
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.fields.examples import FieldExample
from robustqa.tasks.qa.metrics import f1
from robustqa.tasks.qa.spec import STRONG_READER

ROWS, SCORED = 64, 400
Question = dict[str, str]


def questions(examples: Sequence[FieldExample], fields: Sequence[str], blanks: bool) -> Iterator[Question]:
    """One for each cell with one value, and with `blanks` for each empty cell too."""
    for example, field in product(examples, fields):
        marks = [mark for mark in example.marks or () if mark.field == field]
        if (len(marks) == 1 and marks[0].places) or (blanks and not marks):
            answer = example.text[slice(*marks[0].places[0])] if marks else ""
            yield {"question": f"What is the {field}?", "context": example.text, "answer": answer}


def adapted_f1(reader: Reader, rows: Sheet, count: int, blanks: bool, flags: dict[str, Any]) -> float:
    """As `finetune FILE` adapts to the first `count` questions."""
    fields = sorted({mark.field for example in rows[0] for mark in example.marks or ()})
    reader.adapt(list(islice(questions(rows[0], fields, blanks), count)), blank_is_no_answer=blanks, **flags)
    asked = list(islice(questions(rows[1], fields, blanks), SCORED))
    pairs = zip(reader.answer_batch(asked), asked, strict=True)
    return round(100 * float(np.mean([f1(span.text, [row["answer"]] * bool(row["answer"])) for span, row in pairs])), 2)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(model=STRONG_READER)
    parser.add_argument(
        "--flags", nargs="+", type=json.loads, default=[{}], help="of each system; the first is the reference"
    )
    parser.add_argument("--sheets", nargs="+", choices=SHEETS, default=SHEETS[:5])
    parser.add_argument("--tune", action="store_true", help="the held-out domains, in place of the sheets")
    parser.add_argument("--questions", nargs="+", type=int, default=[100], help="to adapt to")
    parser.add_argument(
        "--blanks", nargs="+", type=json.loads, default=[False, True], help="whether empty cells are asked"
    )
    options = parser.parse_args(arguments)
    sheets = dict(
        tuning_sheets(options.data_dir, ROWS, 1)
        if options.tune
        else ((name, sheet(options.data_dir, name, ROWS)) for name in options.sheets)
    )
    results = ResultFile(options.results_dir / "asked_fields.jsonl", dict[str, Any], "flags")

    def score(name: str, count: int, blanks: bool, flags: dict[str, Any]) -> float:
        run = {"flags": flags, "model": options.model, "sheet": name, "questions": count, "blanks": blanks}
        if not (line := next((line for line in results.entries if line == line | run), None)):
            reader = Reader.from_pretrained(options.model, precision=options.precision)
            found = adapted_f1(reader, sheets[name], count, blanks, {"check": True} | flags)
            results.add(line := run | {"f1": found, "hardware": hardware_stamp(options.precision)})
        return float(line["f1"])

    for count, blanks in product(options.questions, options.blanks):
        scores = np.array([[score(name, count, blanks, flags) for flags in options.flags] for name in sheets]).T
        rows = [[f"{count} questions{', with blanks' * blanks}", *sheets, "mean", "gain (95%)"]]
        for flags, own in zip(options.flags, scores, strict=True):
            gain = gain_text(*mean_with_interval(list(own - scores[0]), range(len(own)))) if len(rows) > 1 else ""
            rows.append([json.dumps(flags), *(f"{value:.1f}" for value in (*own, own.mean())), gain])
        print(table(rows), end="\n\n")


if __name__ == "__main__":
    main()
