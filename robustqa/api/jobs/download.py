"""Fetching the research data."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from robustqa.api import job, resolve
from robustqa.api.settings import Folder, JobSettings
from robustqa.settings import Seed


class DownloadSettings(JobSettings):
    task: Literal["qa", "classification"] = "qa"
    """Whose data to fetch."""
    data_dir: Folder = Path("datasets")
    """Where the data folders go."""
    seed: Seed = 42
    """Seed of the out-of-domain split."""
    base_url: str = "https://s3.us-east-2.amazonaws.com/mrqa/release/v2"
    """Where the files are. A mirror must serve the same bytes."""
    glue_source: str = "nyu-mll/glue"
    """GLUE, as a name or a folder that `datasets` loads."""
    snli_source: str = "stanfordnlp/snli"
    """SNLI, likewise."""
    leopard_url: str = "https://github.com/iesl/leopard/archive/HEAD.zip"
    """A zip of LEOPARD's repository."""
    overwrite: bool = False
    """Replace datasets that are already there."""


@job()
def download(**flags: Any) -> str:
    """Fetch MRQA 2019 for QA, or GLUE, SNLI and LEOPARD's splits for classification."""
    settings = resolve(DownloadSettings, flags)
    return resolve_name(f"robustqa.tasks.{settings.task}.download:download")(**settings.model_dump())
