"""`robustqa compare`."""

import logging
from collections.abc import Mapping
from typing import Any

from robustqa.cli.flags import CompareFlags
from robustqa.cli.outputs import require_writable_file
from robustqa.errors import InputError
from robustqa.reports.comparison import comparison_table

log = logging.getLogger(__name__)


def run(flags: CompareFlags, given: Mapping[str, Any]) -> None:
    print(comparison_table(flags.runs))
    try:
        require_writable_file(flags.output)
    except InputError as error:
        if "output" in given:
            raise
        return log.warning("No page is written: %s", error)

    from robustqa.reports.page import comparison_page

    flags.output.parent.mkdir(parents=True, exist_ok=True)
    flags.output.write_text(comparison_page(flags.runs), encoding="utf-8")
    return log.info("Page: %s", flags.output)
