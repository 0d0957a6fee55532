"""F1 on each held-out task, through a head that is written from its own examples or from another task's."""

from collections.abc import Iterator
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import torch

from benchmarks.finer.data import Tasks
from benchmarks.finer.heads import Write
from robustqa.meta.episodes import class_balanced, split_by_group
from robustqa.meta.inference import logits_by_example
from robustqa.meta.learner import Learner
from robustqa.tasks.qa.excerpts import excerpts
from robustqa.tasks.qa.task import QATask

SHOTS, DRAWS, MOST_ASKED, EXCERPT = 16, 3, 60, 64


@torch.no_grad()
def scores(learner: Learner, tasks: Tasks, write: Write | None = None) -> Iterator[dict[str, Any]]:
    """A line for each task, with the question shown or hidden. The wrong support is another task's at each draw."""
    reader, names, write = learner.eval().task, list(tasks), write or learner.write
    assert isinstance(reader, QATask)
    for question in ("hidden", "shown"):
        rows = {name: excerpts(reader.features(own), {}, EXCERPT) for name, own in tasks.items()}
        rows = {name: reader.without_questions(own) if question == "hidden" else own for name, own in rows.items()}
        sides = {name: split_by_group(own, np.random.default_rng(0)) for name, own in rows.items()}
        heads = {
            (name, draw): write(own.rows(class_balanced(own.classes, SHOTS, np.random.default_rng(draw))))
            for (name, (own, _)), draw in product(sides.items(), range(DRAWS))
        }
        for at, name in enumerate(names):
            query = sides[name][1].select(np.arange(min(MOST_ASKED, len(sides[name][1]))))
            asked, f1 = [tasks[name][owner] for owner in query.owners], dict[str, list[float]]()
            for support, draw in product(("right", "wrong"), range(DRAWS)):
                source = name if support == "right" else names[(at + 1 + draw % (len(names) - 1)) % len(names)]
                learner.set_written({None: heads[source, draw]})
                outputs = zip(asked, logits_by_example(learner, query), strict=True)
                f1.setdefault(support, []).extend(reader.credit(e, reader.predict(e, *own)) for e, own in outputs)
            yield {"task": name, "question": question} | {side: round(fmean(own), 2) for side, own in f1.items()}
