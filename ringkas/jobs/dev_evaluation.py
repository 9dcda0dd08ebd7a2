"""A training job's evaluation on dev, and the metric that picks its best checkpoint."""

import functools
import logging
from collections.abc import Collection, Mapping

import seqio

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.decoding.engine import Engine
from ringkas.devices.hardware import Hardware
from ringkas.devices.hosts import is_primary_host
from ringkas.errors import UserError, unknown_name
from ringkas.eval.seqio_evaluation import Scores, TaskEvaluation, TaskLosses, task_groups
from ringkas.jobs.data import Data
from ringkas.jobs.training_tasks import TrainingTasks
from ringkas.log_files import rewind_log
from ringkas.metrics.scoring import score_keys, scored_field
from ringkas.models.network import Params
from ringkas.tasks import registry
from ringkas.tasks.catalogue import UNNAMED, full_name, split_name
from ringkas.tasks.seqio_task import TRAINED_DEV, article_source, target_fields
from ringkas.train.logs import DEV_LOSS, DevLossLog
from ringkas.train.loop import Evaluate
from ringkas.train.scoring import score_targets
from ringkas.train.settings import Training
from ringkas.vocabulary.base import Vocabulary

_logger = logging.getLogger(__name__)


class DevEvaluation:
    def __init__(self, data: Data, tasks: TrainingTasks, training: Training) -> None:
        assert data.task
        self._name, self._lengths, self._training = data.task, data.lengths, training
        self.splits = self._dev_splits() if training.eval_period else {}
        self._judges: list[seqio.Task] = []
        for task in [task for task in self.splits if task in tasks.learned]:
            if split := _in_trained_languages(task, self.splits[task]):
                self.splits[task] = split
                self._judges.append(task)
        if self.splits and not self._judges:
            self._explain_no_judge()
        unseen = data.held_out(), data.held_out_corpora()
        held_out = [task for task in self.splits if registry.is_held_out(task, *unseen)]
        self._groups = task_groups(data.task, self._judges or tasks.learned, held_out)
        keys = [key.removeprefix("keyphrases/") for key in score_keys() if "keyphrases/" in key]
        if training.keyphrase_metric not in keys:
            raise unknown_name("Training.keyphrase_metric", str(training.keyphrase_metric), keys)
        self._score_keys = score_keys(data.fields)
        self._main_metrics = [training.usual_metric(x, data.is_list(x)) for x in tasks.fields]
        self.best_metric = self._choose_metric(data.focus_coverage)
        usual = "min" if self.best_metric == DEV_LOSS else "max"
        self.best_mode = usual if training.best_mode == "auto" else training.best_mode

    def start(self, run: RunFolder, vocabulary: Vocabulary, hardware: Hardware) -> Evaluate | None:
        """Returns the training loop's evaluation, or None if there is nothing to score."""
        if not self.splits:
            return None
        folder, loss_log = run.path / "inference_eval", DevLossLog(run)
        evaluated = max(run.record.scores, default=0)
        loss_log.rewind(evaluated)
        for log in folder.glob("*-metrics.jsonl") if is_primary_host() else ():
            rewind_log(log, evaluated)
        with_metrics = {task: split for task, split in self.splits.items() if task.metric_objs}
        evaluation = TaskEvaluation(with_metrics, self._groups, self._lengths, vocabulary, folder)
        task_losses = TaskLosses(self.splits, self._groups, self._lengths, vocabulary)
        if metric := self.best_metric:
            extreme = "highest" if self.best_mode == "max" else "lowest"
            _logger.info("The best checkpoint is the one with the %s %s on dev.", extreme, metric)

        def evaluate(params: Params, step: int) -> float | None:
            config = run.record.config
            score = functools.partial(score_targets, config, vocabulary, params, hardware)
            losses = task_losses(score)
            loss_log.record(step, losses)
            scores: Scores = {}
            if with_metrics:
                engine = Engine(run.spec, config, vocabulary, params, hardware)
                scores = evaluation(engine, score, step)
            for name in reversed(self._groups):
                if name in losses:
                    scores[name] = scores.get(name, {}) | {DEV_LOSS: losses[name]}
                    self._report(name, scores[name], step)
            return self._deciding_score(scores.get(self._name, {}))

        return evaluate

    def _report(self, group: str, scores: Mapping[str, float], step: int) -> None:
        keys = dict.fromkeys([*(self._main(scores) or scores), DEV_LOSS])
        shown = ", ".join(f"{key} {scores[key]:.2f}" for key in keys)
        line = "\nStep %d on dev: %s" if group == self._name else "Step %d, held out: %s"
        _logger.info(line, step, shown)

    def _deciding_score(self, scores: Mapping[str, float]) -> float | None:
        if not (metric := self.best_metric):
            return None
        if metric in scores:
            return scores[metric]
        if split_name(metric)[1] in self._score_keys:
            raise UserError(
                f"No dev article has a gold value for {metric}, so it cannot pick a checkpoint. "
                "Set Training.best_metric to another score."
            )
        raise unknown_name("Training.best_metric", metric, scores)

    def _explain_no_judge(self) -> None:
        reason = "dev has no article for a task and a language that are trained"
        if self._training.patience or self._training.best_metric:
            setting = "patience" if self._training.patience else "best_metric"
            raise UserError(f"Training.{setting} needs scores on dev, but {reason}. Add some.")
        _logger.warning("The last checkpoint counts as the best, as %s.", reason)

    def _main(self, known: Collection[str]) -> list[str]:
        return [key for key in self._main_metrics if key in known]

    def _choose_metric(self, focus_coverage: bool) -> str | None:
        """Returns the metric that picks the best checkpoint. It refuses one that is not scored."""
        known: list[str] = []
        unscored = () if focus_coverage else ("/focus", "/coverage")
        metric = self._training.best_metric
        scored = [key for key in self._score_keys if not key.endswith(unscored)]
        corpora = {split_name(task.name)[0] for task in self._judges} - {UNNAMED}
        for task in sorted(self._judges, key=lambda task: not target_fields(task)):
            if fields := target_fields(task):
                keys = [key for key in scored if scored_field(key) in fields]
                known += keys
                if len(corpora) > 1:
                    known += (full_name(split_name(task.name)[0], key) for key in keys)
                continue
            is_settled = metric in [*known, DEV_LOSS] if metric else bool(known)
            if task.metric_objs and not is_settled:  # Only running a user's metrics names them.
                known += registry.metric_names(task, self.splits[task], self._lengths)
        known += [DEV_LOSS] if self._judges else []
        if metric and self.splits and metric not in known:
            raise unknown_name("Training.best_metric", metric, known)
        return metric or next(iter([*self._main(known), *known]), None)

    def _dev_splits(self) -> dict[seqio.Task, str]:
        try:
            return registry.prediction_splits(self._name, "dev", needs_target=True)
        except UserError as error:
            if self._training.patience:
                raise UserError(f"Training.patience needs scores on dev. {error}") from error
            _logger.warning("Not evaluating, so the last checkpoint counts as the best: %s", error)
            return {}


def _in_trained_languages(task: seqio.Task, dev: str) -> str | None:
    """Returns the split with those of dev's articles whose language train has, if there are any."""
    if not (source := article_source(task)):
        return dev
    trained, present = source.languages("train"), source.languages(dev)
    if present <= trained:
        return dev
    if present.isdisjoint(trained):
        return None
    _logger.info(
        "%s: dev's articles in %s are left out, as the train split has none in that language.",
        task.name,
        ", ".join(sorted(present - trained)),
    )
    return TRAINED_DEV
