"""Comparing finished runs."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from robustqa.api import job, resolve
from robustqa.api.settings import Folder, JobSettings
from robustqa.data import require_format, require_writable, staged
from robustqa.errors import InputError, missing_extra
from robustqa.reports.comparison import comparison_table

log = logging.getLogger(__name__)


class CompareSettings(JobSettings):
    runs: Annotated[list[Folder], Field(min_length=1)]
    """Run folders. The first is the reference."""
    output: Folder = Path("comparison.html")
    """Where the page goes."""


@job()
def compare(runs: Sequence[str | os.PathLike[str]] = (), **flags: Any) -> str:
    """Give one table for finished runs, and write a page with their curves and worst errors."""
    from robustqa.reports.page import comparison_page

    settings = resolve(CompareSettings, {"runs": runs, **flags})
    require_format(settings.output, "--output", (".html", ".htm"))
    text, missing = comparison_table(settings.runs), missing_extra("matplotlib")
    if missing:
        log.warning("The page has no curves: %s", missing)
    page = comparison_page(settings.runs, with_curves=not missing)
    try:
        require_writable(settings.output, "--output")
        with staged(settings.output) as new:
            new.write_text(page, encoding="utf-8")
        log.info("Page: %s", settings.output)
    except InputError as error:
        if "output" in flags:
            raise
        log.warning("No page is written: %s", error)
    return text
