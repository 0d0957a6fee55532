"""Where a cell's value is in its text, though it may be typed another way."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from robustqa.runtime.fields.words import kinds_of
from robustqa.tasks.fields.examples import Place

_NUMBER = re.compile(r"(?<![\d.,])(?:\d{1,3}(?:,\d{3})+|0|[1-9]\d*)(?:\.\d+)?(?![.,]?\d)")
_SEPARATED = re.compile(r"\d(?:\.\d|,\d{1,3}(?!\d))")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
_DATE = re.compile(
    rf"(?<![\d/.-])(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2{_YEAR}"
    rf"|{_DAY}[\s-]+(?:(?:day\s+)?of\s+)?{_MONTH}[\s,-]+{_YEAR}|\b{_MONTH}\s+{_DAY}[\s,]+{_YEAR})(?!\d)",
    re.IGNORECASE,
)
_DATE_ORDERS = [
    "%Y %m %d",
    *(f"{first} {year}" for first in ("%d %m", "%m %d", "%d %b", "%b %d") for year in ("%Y", "%y")),
]
_ALIKE = ("'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2011\u2013\u2014")
_SEPARATORS = (r"\|", r"[;\n]", r"[;\n]|,\s")


def find_values(cell: str, text: str) -> dict[str, tuple[Place, ...]]:
    """A cell's values, each with its places. A bar separates values, and so does ; or a comma if only then all fit."""
    cell = cell.strip()
    if whole := find_value(cell, text):
        return {cell: whole}
    ways = (filter(None, map(str.strip, re.split(separator, cell))) for separator in _SEPARATORS)
    readings = [{part: find_value(part, text) for part in parts} for parts in ways]
    return next((reading for reading in readings if all(reading.values())), readings[0])


def find_value(value: str, text: str) -> tuple[Place, ...]:
    """As it is typed but for case and spaces; else as the same number or the same day. Never inside a word."""
    typed = [place for place in _as_typed(value, text) if _stands_apart(text, *place)]
    if typed or not (places := list(_same_number(value, text)) or list(_same_day(value, text))):
        unquoted = value.removeprefix("'")  # how a CSV keeps a spreadsheet from running a cell
        return tuple(typed) or (find_value(unquoted, text) if unquoted and unquoted != value else ())
    return tuple(places)


def _as_typed(value: str, text: str) -> Iterator[Place]:
    forms = dict.fromkeys(unicodedata.normalize(form, "".join(value.split())) for form in ("NFC", "NFD"))
    patterns = (
        r"\s*".join(next((f"[{own}]" for own in _ALIKE if each in own), re.escape(each)) for each in form)
        for form in forms
    )
    return (found.span() for found in re.finditer("|".join(patterns), text, re.IGNORECASE) if found[0])


def _stands_apart(text: str, start: int, end: int) -> bool:
    """There is no 200 in 1,200, and no US in trust."""
    before, inside, after = (
        kinds_of(text[max(first, 0) : last]).lower()
        for first, last in ((start - 1, start), (start, end), (end, end + 1))
    )
    joined = before + inside[0] in ("aa", "00") or inside[-1] + after in ("aa", "00")
    in_number = any(_SEPARATED.match(text, at) for at in (start - 2, end - 1) if at >= 0)
    return not (joined or in_number)


def _same_number(value: str, text: str) -> Iterator[Place]:
    digits = value.strip("$€£¥ ")
    if _NUMBER.fullmatch(digits):
        wanted = Decimal(digits.replace(",", ""))
        yield from (found.span() for found in _NUMBER.finditer(text) if Decimal(found[0].replace(",", "")) == wanted)


def _same_day(value: str, text: str) -> list[Place]:
    """3/4/2021 has two readings. So a day is matched only if the text has one spelling that can mean it."""
    wanted = _days(value) if _DATE.fullmatch(value) else set()
    found = [each for each in (_DATE.finditer(text) if wanted else ()) if _days(each[0]) & wanted]
    certain = len(wanted) == 1 and all(_days(each[0]) == wanted for each in found)
    return [each.span() for each in found] if certain or len({each[0] for each in found}) == 1 else []


def _days(spelling: str) -> set[date]:
    parts = " ".join(part[:3] if part.isalpha() else part for part in re.findall(rf"(?i)\d+|\b{_MONTH[:-3]}", spelling))
    days = set()
    for order in _DATE_ORDERS:
        with suppress(ValueError):
            days.add(datetime.strptime(parts, order).date())
    return days
