"""What the public model classes share."""

import os
import tempfile
from pathlib import Path
from typing import Any

from robustqa.api.jobs.export import export
from robustqa.meta.learner import Learner
from robustqa.training.checkpoint import save_learner


class Model:
    _learner: Learner

    def save_pretrained(self, folder: str | os.PathLike[str], *, only_changes: bool = False) -> None:
        """`only_changes` keeps just what differs from the model that was loaded, with its name and revision."""
        save_learner(self._trained(), Path(folder), only_changes)

    def export(self, output: str | os.PathLike[str], **settings: Any) -> str:
        """As `robustqa.export`, from the model as it is now."""
        with tempfile.TemporaryDirectory() as scratch:
            self.save_pretrained(scratch)
            return export(model=scratch, output=output, **settings)

    def _trained(self) -> Learner:
        return self._learner
