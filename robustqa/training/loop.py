"""The training loop of every mode and task: update, validate, keep the best checkpoint."""

import html
import logging
import random
import time
from collections.abc import Mapping
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from robustqa.training.checkpoint import save_learner
from robustqa.training.evaluation import Predictions, Prepared, predict, score
from robustqa.training.probe import probe_adaptation
from robustqa.training.resume import restore_state, save_state
from robustqa.training.run_folder import Credit, Progress, RunFolder, Summary, Validation
from robustqa.training.scores import Scores
from robustqa.training.settings import Monitoring
from robustqa.training.trainer import Trainer
from robustqa.training.updates import as_tasks

log = logging.getLogger(__name__)


class TrainingRun:
    """Continues from the folder's saved state, if it has one."""

    def __init__(
        self, trainer: Trainer, validation: Mapping[str, Prepared], folder: RunFolder, monitoring: Monitoring
    ) -> None:
        self._trainer, self._validation, self._folder, self._monitoring = trainer, validation, folder, monitoring
        self._task = trainer.learner.task
        self._progress = restore_state(folder.resume_state, trainer) if folder.resume_state.exists() else Progress()
        first_new_step = self._progress.step + 1 if self._progress.first else 0
        folder.drop_metrics_from(first_new_step)
        self._board = SummaryWriter(str(folder.path), purge_step=first_new_step or None)
        self._started = time.monotonic() - self._progress.seconds
        self._predictions: Predictions = {}

    def run(self) -> Summary:
        trainer, progress = self._trainer, self._progress
        with self._board:
            if progress.first is None:
                self._validate()
            saved_at = time.monotonic()
            with tqdm(
                total=trainer.total_steps, initial=progress.step, desc="training", unit="step", smoothing=0
            ) as bar:
                while trainer.steps_done < trainer.total_steps:
                    loss = trainer.step()
                    progress.step = trainer.steps_done
                    self._record({"train/NLL": loss})
                    bar.set_postfix(NLL=f"{loss:.3f}", refresh=False)
                    bar.update()
                    at_end = progress.step == trainer.total_steps
                    if at_end or progress.step % self._monitoring.eval_every == 0:
                        self._validate()
                    if not at_end and time.monotonic() - saved_at >= 60 * self._monitoring.save_minutes:
                        save_state(self._folder.resume_state, trainer, progress)
                        saved_at = time.monotonic()
        return self._finish()

    def _validate(self) -> None:
        progress, learner = self._progress, self._trainer.learner
        self._trainer.refresh_heads()
        self._predictions = predict(learner, self._validation)
        scores = score(self._task, self._validation, self._predictions)
        log.info("Step %d: Eval %s", progress.step, scores.line())
        self._record(_as_metrics(scores) | (self._inner_loop_metrics() if self._trainer.recipe.episodic else {}))
        if self._monitoring.visualize_predictions:
            self._visualize()
        progress.last = Validation(step=progress.step, scores=scores)
        progress.first = progress.first or progress.last
        metric = self._task.selection_metric
        if progress.best is None or scores.pooled[metric] > progress.best.scores.pooled[metric]:
            progress.best = progress.last
            save_learner(learner, self._folder.checkpoint)

    def _inner_loop_metrics(self) -> dict[str, float]:
        trainer = self._trainer
        step_sizes = trainer.learner.meta.step_sizes
        groups = dict.fromkeys(trainer.learner.adaptable(trainer.recipe.adapt_layers).values())
        metrics = {f"alpha/{group}": step_sizes(group).item() for group in groups}
        queries = as_tasks({name: held.features for name, held in self._validation.items()}, trainer.recipe.mode)
        losses = [
            pair
            for name, support in trainer.tasks.items()
            for pair in probe_adaptation(
                trainer.learner, support, queries[name], trainer.recipe, self._monitoring.probe_episodes
            )
        ]
        if losses:
            before, after = map(fmean, zip(*losses, strict=True))
            log.info("Step %d: query loss %.3f before adaptation, %.3f after", self._progress.step, before, after)
            metrics |= {"meta/query_loss_before": before, "meta/query_loss_after": after}
        return metrics

    def _visualize(self) -> None:
        pairs = [
            pair
            for name, dataset in self._validation.items()
            for pair in zip(dataset.examples, self._predictions[name], strict=True)
        ]
        chosen = random.Random(self._trainer.recipe.seed).sample(pairs, min(self._monitoring.num_visuals, len(pairs)))
        for number, pair in enumerate(chosen, 1):
            # TensorBoard renders Markdown and HTML, except inside <pre>.
            text = f"<pre>{html.escape(self._task.show(*pair))}</pre>"
            self._board.add_text(f"val/{number}_of_{len(chosen)}", text, self._progress.step)

    def _record(self, metrics: dict[str, float]) -> None:
        self._progress.seconds = time.monotonic() - self._started
        self._folder.append_metrics(self._progress.step, {"seconds": round(self._progress.seconds, 2), **metrics})
        for tag, value in metrics.items():
            self._board.add_scalar(tag, value, self._progress.step)

    def _finish(self) -> Summary:
        credits = [
            Credit(dataset=name, id=example.id, group=example.group, credit=self._task.credit(example, prediction))
            for name, dataset in self._validation.items()
            for example, prediction in zip(dataset.examples, self._predictions[name], strict=True)
        ]
        summary = Summary(
            **self._progress.model_dump(exclude={"step"}), selection_metric=self._task.selection_metric, credits=credits
        )
        self._folder.finish(summary)
        return summary


def _as_metrics(scores: Scores) -> dict[str, float]:
    sections = {"val": scores.pooled, "val_macro": scores.macro}
    sections |= {f"val/{name}": values for name, values in scores.datasets.items()}
    return {f"{section}/{metric}": value for section, values in sections.items() for metric, value in values.items()}
