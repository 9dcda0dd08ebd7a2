"""The evaluation and inference jobs: a checkpoint, run over a split of a task or mixture."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from typing import Any

from etils import epath

from ringkas.checkpoints.run_weights import RunWeights
from ringkas.checkpoints.weights import is_ours, open_weights
from ringkas.corpus import SPLIT_NAMES
from ringkas.decoding.engine import Engine
from ringkas.devices import hosts
from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError, unknown_name
from ringkas.files import absolute
from ringkas.jobs.data import Data
from ringkas.jobs.evaluation_record import Evaluation, record, refuse_run_folder
from ringkas.jobs.model import Model
from ringkas.metrics import signature
from ringkas.spec.model import ModelSpec
from ringkas.tasks.formats import choose_format
from ringkas.train.scoring import score_targets

_logger = logging.getLogger(__name__)
_Decoding = Mapping[str, Mapping[str, Any]]
_MODES = ("predict", "score")


def evaluate(
    checkpoint: epath.PathLike,
    data: Data,
    output_dir: epath.PathLike,
    split: str = "test",
    *,
    decoding: _Decoding | None = None,
    hardware: Hardware | None = None,
    model: Model | None = None,
    all_checkpoints: bool = False,
) -> dict[str, dict[str, float]]:
    """Returns the scores by task, and a mixture's means too. Writes `inference_eval/`.

    `checkpoint` is anything that `train` can start from. `model` gives the vocabulary and the
    prompts of weights that are not a run's. With `all_checkpoints`, the result also holds the
    means of each of the run's checkpoints, under its name.
    """
    refuse_run_folder(folder := absolute(output_dir))
    paths, chosen = [checkpoint], checkpoint
    if all_checkpoints:
        weights = open_weights(checkpoint)
        if not is_ours(checkpoint) or not isinstance(weights, RunWeights):
            raise UserError(f"ALL_CHECKPOINTS needs a run folder, and {checkpoint} is none.")
        run, step = weights.run, weights.step
        paths, chosen = list(map(run.checkpoint, run.steps())), run.checkpoint(step)
    by_checkpoint = {}
    for path in paths:
        job = _Job(path, model, data, split, decoding, hardware, "evaluate", folder)
        by_checkpoint[f"checkpoint_{job.step}"] = (scores := job.evaluate(folder))[job.name]
        if path == chosen:
            result = scores
        del job  # Its weights must go before the next ones come.
    hosts.barrier()
    return by_checkpoint | result if all_checkpoints else result


def infer(
    checkpoint: epath.PathLike,
    data: Data,
    output_dir: epath.PathLike,
    split: str = "test",
    *,
    decoding: _Decoding | None = None,
    hardware: Hardware | None = None,
    model: Model | None = None,
    mode: str = "predict",
) -> list[epath.Path]:
    """Writes `<task>-<mode>.jsonl` for each task, and returns the paths.

    The mode `predict` generates each target, and `score` gives the reference's log-probability.
    """
    if mode not in _MODES:
        raise unknown_name("INFER_MODE", str(mode), _MODES)
    folder = absolute(output_dir)
    job = _Job(checkpoint, model, data, split, decoding, hardware, mode, folder)
    from ringkas.eval.seqio_evaluation import write_inferences

    given = job.lengths, job.vocabulary, job.score if mode == "score" else job.engine()
    return [write_inferences(task, own, *given, folder) for task, own in job.splits.items()]


class _Job:
    """What both jobs load: the tasks with their splits, and the checkpoint. It records them."""

    def __init__(
        self,
        path: epath.PathLike,
        model: Model | None,
        data: Data,
        split: str,
        decoding: _Decoding | None,
        hardware: Hardware | None,
        mode: str,
        folder: epath.Path,
    ) -> None:
        hardware, split = hardware or Hardware(), SPLIT_NAMES.get(split.lower(), split.lower())
        model = dataclasses.replace(model or Model(str(path)), initial_checkpoint=str(path))
        weights = model.open_untrained(data.marker_in_source)
        spec = weights.spec.with_decoding(decoding or {}).with_lengths(data.lengths)
        self.vocabulary, self.step, self.lengths = weights.vocabulary, weights.step, spec.lengths
        self.name = data.task or spec.task
        if not self.name:
            raise UserError(
                f"{path} is not a run, so it has no task of its own. Name one, as in "
                "--gin.MIXTURE_OR_TASK_NAME=lipkey_summary."
            )
        self._held_out = data.held_out() or spec.held_out_languages
        weights.config.check_lengths(self.lengths)
        data.check_split(split)
        format = choose_format(spec.marker_in_source, spec.prompts)
        format.check_room(self.vocabulary, self.lengths["inputs"])
        if spec.prompts:
            _logger.info("%s has not learned the markers, so PROMPTS ask it for each field.", path)

        with hosts.primary_host_first():
            data.register(self.vocabulary, format)
            from ringkas.tasks import registry  # Both need TensorFlow.
            from ringkas.tasks.seqio_task import article_source

            self.splits = registry.prediction_splits(
                self.name, split, needs_target=mode != "predict", needs_metric=mode == "evaluate"
            )
        for task in self.splits:
            registry.check_features(task, self.vocabulary)
        names = [task.name for task in self.splits] + ([self.name] if mode == "evaluate" else [])
        sources = filter(None, map(article_source, self.splits))
        evaluation = Evaluation(
            mode=mode,
            task=self.name,
            tasks=sorted(set(names)),
            split=split,
            data_dir=data.data_dir and str(absolute(data.data_dir)),
            corpus=next((source.prepared.fingerprint for source in sources), None),
            checkpoint=weights.location,
            step=self.step,
            settings=_settings(spec, data, hardware),
        )
        record(folder, evaluation)
        config, params = weights.load(hardware.mesh(), hardware.fully_sharded)
        given = config, self.vocabulary, params, hardware
        self.engine = functools.partial(Engine, spec, *given)
        self.score = functools.partial(score_targets, *given)

    def evaluate(self, folder: epath.Path) -> dict[str, dict[str, float]]:
        from ringkas.eval.seqio_evaluation import TaskEvaluation, task_groups
        from ringkas.tasks.registry import is_held_out

        held_out = [task for task in self.splits if is_held_out(task, self._held_out)]
        groups = task_groups(self.name, self.splits, held_out)
        logs = folder / "inference_eval"
        evaluation = TaskEvaluation(self.splits, groups, self.lengths, self.vocabulary, logs)
        scores = evaluation(self.engine(), self.score, self.step)
        return scores | {self.name: scores.get(self.name, {})}


def _settings(spec: ModelSpec, data: Data, hardware: Hardware) -> dict[str, Any]:
    """Returns what a job's texts and scores depend on, apart from its weights and its articles."""
    return {
        "lengths": dict(spec.lengths),
        "decoding": {field: vars(how) for field, how in spec.decoding.items()},
        "prompts": dict(spec.prompts),
        "marker_in_source": spec.marker_in_source,
        "held_out_languages": data.held_out() or spec.held_out_languages,
        "dtype": hardware.dtype,
        "signature": signature(
            convention=data.convention, stem_rouge=data.stem_rouge, use_title=False
        ),
    }
