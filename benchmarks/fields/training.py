"""Meta-train the encoder for fields, or train its control. Both resume. Other flags go to `robustqa train`."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.controls import Control, train_or_resume
from benchmarks.fields.data import write_folders
from benchmarks.fields.varied import varied_texts
from robustqa.heads.forms import Rows
from robustqa.meta.features import Features
from robustqa.tasks.fields import tags


class FieldsControl(Control):
    def rows_of_episode(self, task: Features[Any], rng: np.random.Generator) -> Sequence[Any]:
        """With all their fields: a domain's tagger cannot know which ones an episode leaves out."""
        fields: Any = self.learner.task
        support, query = fields.texts_of_episode(task, self.recipe.batch_size, rng)
        return fields.rows_of([*support, *query])


@contextmanager
def simpler_head() -> Iterator[None]:
    """The ridge head counts all words alike, and a word teaches only those tags of its field that share an edge."""
    with patch.object(tags.Tags, "importance", Rows.importance), patch.object(tags, "_LEAST_LIKENESS", 0):
        yield


def varied_episodes() -> AbstractContextManager[Any]:
    return patch("robustqa.tasks.fields.task.draw_texts", varied_texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the run; one that begins with 'control' is the control")
    parser.add_argument("--data-dir", type=Path, default=Path("datasets/fields"))
    parser.add_argument("--save-dir", type=Path, default=Path("save/fields"))
    parser.add_argument("--simpler-head", action="store_true", help="train through a head that counts all words alike")
    parser.add_argument("--varied", action="store_true", help="add relations, and change some fields")
    options, others = parser.parse_known_args()
    folder = options.save_dir / "varied" if options.varied else options.save_dir
    if not (folder / "fields_train").exists():
        write_folders(options.data_dir, folder, options.varied)
    flags = ["--task", "fields", "--data-dir", folder, *others]
    varied = varied_episodes() if options.varied else nullcontext()
    with varied, simpler_head() if options.simpler_head else nullcontext():
        raise SystemExit(train_or_resume(options.name, options.save_dir, flags, FieldsControl))


if __name__ == "__main__":
    main()
