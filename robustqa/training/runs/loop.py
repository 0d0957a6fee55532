"""A trainer's updates as a run: validate, record, keep the best checkpoint, and save what resuming needs."""

import logging
import random
import time
from collections.abc import Mapping
from contextlib import closing
from itertools import chain
from statistics import fmean

from tqdm import tqdm

from robustqa.errors import shell_word
from robustqa.training.checkpoint import save_learner
from robustqa.training.evaluation import Predictions, Prepared, predict, score
from robustqa.training.runs.folder import RunFolder
from robustqa.training.runs.probe import probe_adaptation
from robustqa.training.runs.recorder import Recorder, as_metrics, summarise
from robustqa.training.runs.records import Progress, Summary, Validation
from robustqa.training.runs.resume import restore_state, save_state
from robustqa.training.runs.stopping import stop_requests
from robustqa.training.settings import Monitoring
from robustqa.training.trainer import Trainer, as_tasks

log = logging.getLogger(__name__)


class TrainingRun:
    """Continues from the folder's saved state, if it has one. Every process runs it, and the leader writes."""

    def __init__(
        self, trainer: Trainer, validation: Mapping[str, Prepared], folder: RunFolder, monitoring: Monitoring
    ) -> None:
        self._trainer, self._validation, self._folder, self._monitoring = trainer, validation, folder, monitoring
        self._task, self._team = trainer.learner.task, trainer.learner.encoder.hardware.team
        self._progress = restore_state(folder.resume_state, trainer) if folder.resume_state.exists() else Progress()
        self._recorder = Recorder(folder, self._progress.step + 1 if self._progress.first else 0, self._team.leads)
        self._started = time.monotonic() - self._progress.seconds
        self._examples = {name: dataset.examples for name, dataset in validation.items()}
        self._predictions: Predictions = {}

    def run(self) -> Summary:
        with closing(self._recorder):
            if self._progress.first is None:
                self._validate()
            self._train()
        summary = summarise(self._task, self._progress, self._examples, self._predictions)
        if self._team.leads:
            self._folder.finish(summary)
        self._team.total(0)  # the others wait until the files are there
        return summary

    def _train(self) -> None:
        trainer, progress, monitoring = self._trainer, self._progress, self._monitoring
        saved_at = time.monotonic()
        bar = tqdm(total=trainer.total_steps, initial=progress.step, desc="training", unit="step", smoothing=0)
        with bar, stop_requests() as asked:
            for loss in trainer.steps():
                progress.step = trainer.steps_done
                self._record({"train/NLL": loss})
                bar.set_postfix(NLL=f"{loss:.3f}", refresh=False)
                bar.update()
                if progress.step == trainer.total_steps:
                    return self._validate()
                if progress.step % monitoring.eval_every == 0:
                    self._validate()
                stopping = self._team.total(asked.is_set())
                overdue = time.monotonic() - saved_at >= 60 * monitoring.save_minutes
                if self._team.leads and (stopping or overdue or progress.step % monitoring.save_every == 0):
                    save_state(self._folder.resume_state, trainer, progress)
                    saved_at = time.monotonic()
                if stopping:
                    self._team.total(0)  # a launcher kills the leader as soon as another process exits
                    log.info(
                        "Stopped after step %d. Continue with --resume %s", progress.step, shell_word(self._folder.path)
                    )
                    raise KeyboardInterrupt
        return None

    def _validate(self) -> None:
        progress, learner = self._progress, self._trainer.learner
        self._trainer.refresh_heads()
        self._predictions = predict(learner, self._validation, calibrate=True)
        scores = score(self._task, self._examples, self._predictions)
        log.info("Step %d: Eval %s", progress.step, scores.line())
        self._record(as_metrics(scores) | (self._inner_loop_metrics() if self._trainer.recipe.episodic else {}))
        if self._monitoring.visualize_predictions:
            self._visualize()
        progress.last = Validation(step=progress.step, scores=scores)
        progress.first = progress.first or progress.last
        metric = self._task.selection_metric
        better = progress.best is None or scores.pooled[metric] > progress.best.scores.pooled[metric]
        if better or self._monitoring.keep == "last":
            progress.best = progress.last
            if self._team.leads:
                self._folder.replace_checkpoint(lambda new: save_learner(learner, new, self._monitoring.only_changes))

    def _inner_loop_metrics(self) -> dict[str, float]:
        trainer, learner, recipe = self._trainer, self._trainer.learner, self._trainer.recipe
        groups = dict.fromkeys(learner.adaptable(recipe.adapt_layers).values())
        metrics = {f"alpha/{group}": learner.step_sizes(group).item() for group in groups}
        queries = as_tasks({name: dataset.features for name, dataset in self._validation.items()}, recipe)
        count, losses = self._monitoring.probe_episodes, []
        for name, support in trainer.tasks.items():
            losses += probe_adaptation(learner, support, queries[name], recipe, count)
        if losses:
            before, after = map(fmean, zip(*losses, strict=True))
            log.info("Step %d: query loss %.3f before adaptation, %.3f after", self._progress.step, before, after)
            metrics |= {"meta/query_loss_before": before, "meta/query_loss_after": after}
        return metrics

    def _visualize(self) -> None:
        pairs = list(zip(chain(*self._examples.values()), chain(*self._predictions.values()), strict=True))
        chosen = random.Random(self._trainer.recipe.seed).sample(pairs, min(self._monitoring.num_visuals, len(pairs)))
        for number, pair in enumerate(chosen, 1):
            self._recorder.text(self._progress.step, f"val/{number}_of_{len(chosen)}", self._task.show(*pair))

    def _record(self, metrics: dict[str, float]) -> None:
        self._progress.seconds = time.monotonic() - self._started
        self._recorder.scalars(self._progress.step, self._progress.seconds, metrics)
