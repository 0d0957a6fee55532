"""`robustqa compare`."""

from collections.abc import Mapping
from typing import Any

from robustqa.cli.flags import CompareFlags
from robustqa.reports.comparison import comparison_table


def run(flags: CompareFlags, given: Mapping[str, Any]) -> None:
    print(comparison_table(flags.runs))
