"""One system, adapted to k examples of one domain, answers that domain's validation questions."""

import copy
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean

from benchmarks.domains.bench import Bench, Examples, RidgeRecipe, Stage
from benchmarks.domains.data import Domain, in_domain, wrong_domain
from benchmarks.domains.systems import System
from robustqa.api.recipes import FEW_EXAMPLES, resolve
from robustqa.api.settings import AdaptSettings
from robustqa.meta.task import RowsAndLogits
from robustqa.runtime.qa.answering import Style
from robustqa.tasks.qa.examples import QAExample
from robustqa.tasks.qa.spec import ALL_LAYERS
from robustqa.tasks.qa.style import StylePrior
from robustqa.tasks.qa.task import QATask
from robustqa.tasks.spec import TOP_TWO_LAYERS
from robustqa.training.adapting.holdout import FOLDS, deal_folds, split
from robustqa.training.settings import Recipe

_TOP_TWO = TOP_TWO_LAYERS | {"mode": "baseline", "update": "adamw"}
_MULTI_TASK = Recipe(mode="baseline", update="adamw", num_epochs=1, **ALL_LAYERS)


class Runner:
    def __init__(self, data_dir: Path, precision: str, work_dir: Path) -> None:
        self.domain = cache(partial(Domain.read, data_dir))
        self._in_domain = cache(lambda: [example for each in in_domain(data_dir).values() for example in each])
        self._bench = cache(lambda model: Bench(model, precision, work_dir))

    def f1(self, system: System, name: str, shots: int, seed: int, halves: Sequence[str]) -> dict[str, list[float]]:
        """Of each question in each half."""
        bench, domain = self._bench(system.model), self.domain(name)
        wanted, product = {half: domain.halves[half] for half in halves}, _product(bench, system, domain, shots, seed)
        if product and product[0].check:
            return _scored(bench, wanted, *bench.after_check(*product, wanted))
        stages: list[Stage] = [(_MULTI_TASK, self._in_domain())] if system.multi_task else []
        support = self.domain(wrong_domain(name)) if system.wrong_domain else domain
        style = _style(bench, system, stages, support, shots, seed) if system.style else None
        if system.finetune is not None:
            examples = domain.shots(shots, seed)
            if system.mentions == "all":
                examples = [example.with_every_mention() for example in examples]
            top_two = _TOP_TWO | ({"num_epochs": 6, "batch_size": 8} if len(examples) <= FEW_EXAMPLES else {})
            flags = top_two | system.finetune | {"seed": seed}
            tried = [RidgeRecipe(**flags, penalty=penalty) for penalty in system.penalties]
            best = max(tried, key=partial(held_out_f1, bench, examples), default=Recipe(**flags))
            stages.append((best, examples))
        return _scored(bench, wanted, bench.outputs([product] if product else stages, wanted), style)


def _product(
    bench: Bench, system: System, domain: Domain, shots: int, seed: int
) -> tuple[AdaptSettings, list[QAExample]] | None:
    """The recipe and the examples of `finetune FILE`, where that is the system."""
    if system.product is None:
        return None
    examples = [example.with_every_mention() for example in domain.shots(shots, seed)]
    flags = system.product | {"task": "qa", "seed": seed}
    return resolve(AdaptSettings, flags, bench.task.options_for(examples), len(examples)), examples


def _scored(
    bench: Bench, wanted: Examples, outputs: Mapping[str, Sequence[RowsAndLogits]], style: Style | None
) -> dict[str, list[float]]:
    task = copy.copy(bench.task)
    task.style = style
    return {half: _credits(task, examples, outputs[half]) for half, examples in wanted.items()}


def held_out_f1(bench: Bench, examples: Sequence[QAExample], recipe: Recipe) -> float:
    """In the folds of the product's own check."""
    credits = []
    for training, held_out in (split(examples, fold) for fold in deal_folds(examples, FOLDS, recipe.seed)):
        credits += _credits(bench.task, held_out, bench.outputs([(recipe, training)], {"fold": held_out})["fold"])
    return fmean(credits)


def _credits(task: QATask, examples: Sequence[QAExample], outputs: Sequence[RowsAndLogits]) -> list[float]:
    return [task.credit(each, task.predict(each, *output)) for each, output in zip(examples, outputs, strict=True)]


def _style(bench: Bench, system: System, stages: list[Stage], domain: Domain, shots: int, seed: int) -> Style | None:
    outputs = dict(zip(domain.training, bench.outputs(stages, {"all": domain.training})["all"], strict=True))
    bench.read |= {} if stages else outputs
    examples = domain.shots(shots, seed)
    support = bench.task.style_candidates(examples, [outputs[example] for example in examples])
    prior = StylePrior.shipped() if system.style == "meta-learned" else StylePrior()
    return prior.write(support, trains_after=system.trains) if support else None
