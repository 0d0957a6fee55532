"""The exports of Label Studio, doccano, Prodigy and Argilla, as plain rows that hold what people decided.

Suggestions and predictions are never labels. Spans go to the column SPANS, as a list of mappings with offsets.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from typing import Any

from robustqa.data.tables.cells import structured
from robustqa.data.tables.columns import SPANS, matches, pair_columns
from robustqa.data.tables.layout import Layout
from robustqa.data.tables.table import Record, Table, is_blank

Cells = dict[str, Any]
# A row's own fields, the values given for each thing that was asked, and why the row is skipped if it has none.
Annotations = tuple[Cells, dict[str, list[Any]], str]

_SAMPLE = 200
_VERDICTS = {"accept": "", "reject": "rejected", "ignore": "ignored"}
_LABEL_STUDIO = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement", "history"}


def flatten_annotations(table: Table) -> Table:
    """Any other table stays as it is."""
    sample = [record.cells for record in islice(table.records(), _SAMPLE)]
    if read := _tool_of(set(table.columns), sample):
        table = _with_decisions(table, read)
        sample = [record.cells for record in islice(table.records(), _SAMPLE)]
    found = [name for name in table.columns if any(_spans_in(cells.get(name)) for cells in sample)]
    if len(found) != 1 or matches(table.columns, "answer", Layout()) not in ([], found):
        return table

    def records() -> Iterator[Record]:
        for record in table.records():
            cell = record.cells.get(found[0])
            yield replace(
                record, cells={**record.cells, SPANS: _spans_in(cell) or (None if structured(cell) == [] else cell)}
            )

    keeps_name = found == matches(table.columns, "answer", Layout())
    return replace(
        table, columns=[SPANS, *(name for name in table.columns if keeps_name or name != found[0])], records=records
    )


def _tool_of(
    columns: set[str], sample: Sequence[Mapping[str, Any]]
) -> Callable[[Mapping[str, Any]], Annotations] | None:
    if "data" in columns and columns & {"annotations", "completions"}:
        return _label_studio
    if {"annotation_id", "annotator"} <= columns:
        return partial(_label_studio_flat, columns)
    if {"fields", "responses"} <= columns or any(name.endswith((".responses", "-suggestion")) for name in columns):
        return _argilla
    if "Comments" in columns and columns & {"label", "entities"}:
        return _doccano
    reviewed = all(str(cells.get("answer")) in _VERDICTS for cells in sample)
    marked = "answer" in columns and (
        columns & {"_view_id", "_input_hash"} or (reviewed and columns & {"spans", "accept", "label"})
    )
    return _prodigy if marked else None


def _label_studio(task: Mapping[str, Any]) -> Annotations:
    given: dict[str, list[Any]] = {}
    annotations = task.get("annotations") or task.get("completions") or []
    kept = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
    for annotation in [each for each in kept if each.get("ground_truth")] or kept:
        own: dict[str, list[Any]] = {}
        for result in (result for result in annotation["result"] if "value" in result):  # a relation has none
            value = result["value"]
            if "start" in value:
                own.setdefault(result["from_name"], []).append(value)
            elif "text" in value:
                own.setdefault("answer", []).extend(value["text"])
            else:
                paths = [path[-1] for path in value.get("taxonomy", [])]
                own.setdefault(result["from_name"], []).extend(value.get("choices") or paths or [value.get("rating")])
        for name, values in own.items():
            given.setdefault(name, []).append(values)
    return {"id": task.get("id"), **task["data"]}, given, "" if kept else "skipped" if annotations else "unlabelled"


def _label_studio_flat(columns: set[str], row: Mapping[str, Any]) -> Annotations:
    """JSON-MIN and CSV do not mark what was asked. It is the usual label column, else the only unknown one."""
    own = [name for name in columns if name not in _LABEL_STUDIO]
    asked = matches(own, "answer", Layout()) or matches(own, "label", Layout())
    known = [name for role in ("id", "text", "question", "context") for name in matches(own, role, Layout())]
    asked = asked or list(set(own) - {*known, *(pair_columns(own, Layout()) or ())})
    given = {name: [structured(row[name])] for name in asked if len(asked) == 1 and not is_blank(row.get(name))}
    given = {
        name: [value["choices"] if isinstance(value, dict) and "choices" in value else value]
        for name, (value,) in given.items()
    }
    return {name: row.get(name) for name in own}, given, "unlabelled" if is_blank(row.get("annotation_id")) else ""


def _argilla(row: Mapping[str, Any]) -> Annotations:
    given: dict[str, list[Any]] = {}
    responses = dict(row.get("responses") or {}) if "fields" in row else {}
    for name in row:
        if name.endswith(".responses"):
            values, states = (structured(row.get(key)) for key in (name, f"{name}.status"))
            pairs = zip_longest(values if isinstance(values, list) else [], states if isinstance(states, list) else [])
            responses[name.removesuffix(".responses")] = [{"value": value, "status": state} for value, state in pairs]
        elif f"{name}-suggestion" in row:  # version 1
            responses[name] = structured(row[name]) or []
    unsaid = "draft" if row.get("status") in ("pending", "discarded") else "submitted"
    for name, own in responses.items():
        if values := [each["value"] for each in own if (each.get("status") or unsaid) == "submitted"]:
            given[name] = values
    fields = (
        row["fields"]
        if "fields" in row
        else {n: row[n] for n in row if n not in responses and not re.search(r"[.-](responses|suggestion)", n)}
    )
    return {"id": row.get("id"), **fields}, given, "" if given else "unsubmitted or discarded"


def _doccano(row: Mapping[str, Any]) -> Annotations:
    labels = structured(row.get("label", row.get("entities")))
    labels = labels.split("#") if isinstance(labels, str) and all(labels.split("#")) else labels
    fields = {name: row[name] for name in row if name not in ("label", "entities", "relations", "Comments")}
    return (fields, {}, "unlabelled") if is_blank(labels) or labels == [] else (fields, {"label": [labels]}, "")


def _prodigy(row: Mapping[str, Any]) -> Annotations:
    """`answer` is the review's verdict."""
    sources = {"spans": "spans", "accept": "label", "label": "label", "user_input": "answer"}
    row = {**row} | {key: structured(row[key]) for key in ("spans", "accept") if key in row}
    given = {sources[key]: [row[key]] for key in reversed(sources) if row.get(key) not in (None, "", [])}
    fields = {name: row[name] for name in row if name not in (*sources, "answer", "tokens")}
    skipped = _VERDICTS.get(str(row.get("answer")), "unreviewed")
    return fields, given, skipped or ("unlabelled" if row.get("accept") == [] else "")


def _with_decisions(table: Table, read: Callable[[Mapping[str, Any]], Annotations]) -> Table:
    def annotated() -> Iterator[tuple[Record, Annotations]]:
        for record in table.records():
            try:
                yield record, read(record.cells)
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                fault = record.fault or f"not in the form of its labelling tool's export ({error!r:.80})"
                yield replace(record, fault=fault), ({}, {}, "")

    fields: dict[str, None] = {}
    asked: dict[str, None] = {}
    for _, (own, given, _) in annotated():
        fields, asked = fields | dict.fromkeys(own), asked | dict.fromkeys(given)
    # The one thing that was asked beats any column of the data that looks like a label.
    answers = matches(list(asked), "answer", Layout())
    names = {name: name for name in asked} | (dict.fromkeys(asked, "label") if len(asked) == 1 and not answers else {})
    rivals = [name for role in ("answer", "label") for name in matches(list(fields), role, Layout())] if asked else []

    def records() -> Iterator[Record]:
        for record, (own, given, skipped) in annotated():
            decided = {name: _decision(given.get(name, []), name in answers) for name in asked}
            if not skipped and given and all(decided[name] is None for name in given):
                skipped = "disputed"
            cells = own | decided | {names[name]: value for name, value in decided.items()}
            yield replace(record, cells=cells, skipped=f"{skipped} rows" if skipped else None)

    columns = [*(name for name in fields if name not in rivals and name not in asked), *names.values()]
    return replace(table, columns=list(dict.fromkeys(columns)), records=records)


def _decision(values: Sequence[Any], is_answer: bool) -> Any:
    """Every annotator's answers are right. Of labels the commonest is, and a tie gives None."""
    lists = [value if isinstance(value, list) else [value] for value in values]
    if is_answer or any(map(_spans_in, lists)):
        return [item for own in lists for item in own] or None
    votes = Counter(json.dumps(sorted(own, key=str), default=str) for own in lists).most_common(2)
    return json.loads(votes[0][0]) if votes and (len(votes) == 1 or votes[0][1] > votes[1][1]) else None


def _spans_in(cell: Any) -> list[Cells] | None:
    """From a list of `[start, end, label]`, or of mappings with a start and end."""
    items, spans = structured(cell), []
    for item in items if isinstance(items, list) else []:
        if isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[2], str):
            item = dict(zip(("start", "end", "label"), item, strict=True))
        if not isinstance(item, Mapping):
            return None
        start, end = (item.get(side, item.get(f"{side}_offset")) for side in ("start", "end"))
        if not (isinstance(start, int) and isinstance(end, int)):
            return None
        label = item.get("label", item.get("labels"))
        label = label[0] if isinstance(label, list) and label else label
        spans.append({"text": item.get("text"), "answer_start": start, "answer_end": end, "label": label})
    return spans or None
