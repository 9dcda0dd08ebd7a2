"""The evaluation and inference jobs: a checkpoint, run over a split of a task or mixture."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from etils import epath

from ringkas.checkpoints.run_weights import RunWeights
from ringkas.checkpoints.weights import Weights, open_weights
from ringkas.corpus import SPLIT_NAMES
from ringkas.decoding.engine import Engine
from ringkas.devices import hosts
from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError, unknown_name
from ringkas.files import absolute
from ringkas.jobs.data import Data
from ringkas.jobs.evaluation_record import Evaluation, record, refuse_run_folder
from ringkas.jobs.model import Model
from ringkas.log_files import join_logs
from ringkas.metrics import signature
from ringkas.metrics.lengths import MeanLengths
from ringkas.spec.decoding import Changes
from ringkas.spec.model import ModelSpec
from ringkas.storage_errors import storage_explained
from ringkas.tasks.formats import choose_format
from ringkas.train.scoring import score_targets

if TYPE_CHECKING:
    import seqio

    from ringkas.eval.seqio_evaluation import Scores, ScoreTargets, TaskEvaluation

_logger = logging.getLogger(__name__)
_MODES = ("predict", "score")


class Evaluated(dict[str, dict[str, float]]):
    """Scores by task, and what to read them beside."""

    def __init__(self, scores: "Scores", lead: "Scores", lengths: MeanLengths) -> None:
        super().__init__(scores)
        self.lead = lead  # The fitted Lead's scores, by task.
        self.lengths = lengths


@storage_explained()
def evaluate(
    checkpoint: epath.PathLike,
    data: Data,
    output_dir: epath.PathLike,
    split: str = "test",
    *,
    decoding: Changes | None = None,
    hardware: Hardware | None = None,
    model: Model | None = None,
    all_checkpoints: bool = False,
) -> Evaluated:
    """Returns the scores by task, and a mixture's means too. Writes `inference_eval/`.

    `checkpoint` is anything that `train` can start from. `model` gives the vocabulary and the
    prompts of weights that are not a run's. With `all_checkpoints`, the result also holds the
    means of each of the run's checkpoints, under its name.
    """
    folder = absolute(output_dir)
    refuse_run_folder(folder)
    run_checkpoints = _checkpoints_of_run(checkpoint) if all_checkpoints else []
    job = _SplitJob(checkpoint, data, folder, split, "evaluate", decoding, hardware, model)
    by_step = {each.step: job.evaluate(each) for each in run_checkpoints or [job.weights]}
    if hosts.is_primary_host():
        join_logs(folder)
    hosts.barrier()
    means = {f"checkpoint_{each.step}": by_step[each.step][job.name] for each in run_checkpoints}
    return Evaluated(means | by_step[job.weights.step], job.lead, job.lengths)


@storage_explained()
def infer(
    checkpoint: epath.PathLike,
    data: Data,
    output_dir: epath.PathLike,
    split: str = "test",
    *,
    decoding: Changes | None = None,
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
    job = _SplitJob(checkpoint, data, folder, split, mode, decoding, hardware, model)
    return job.infer()


def _checkpoints_of_run(name: epath.PathLike) -> list[Weights]:
    weights = open_weights(name)
    if not isinstance(weights, RunWeights):
        raise UserError(f"ALL_CHECKPOINTS needs a run folder, and {name} is none.")
    return [open_weights(weights.run.checkpoint(step)) for step in weights.run.steps()]


class _SplitJob:
    """A split's tasks, prepared once for `checkpoint` and for the other checkpoints of its run."""

    def __init__(
        self,
        checkpoint: epath.PathLike,
        data: Data,
        folder: epath.Path,
        split: str,
        mode: str,
        decoding: Changes | None,
        hardware: Hardware | None,
        model: Model | None,
    ) -> None:
        self._data, self._folder, self._mode = data, folder, mode
        self._split = SPLIT_NAMES.get(split.lower(), split.lower())
        self._hardware = hardware or Hardware()
        self._mesh = self._hardware.mesh()
        path = str(checkpoint)
        model = dataclasses.replace(model, initial_checkpoint=path) if model else Model(path)
        self.weights = model.open_untrained(data.own_fields(), data.marker_in_source)
        unknown = data.fields.keys() - self.weights.spec.own_fields.keys()  # To these weights.
        self._decoding = {field: x for field, x in (decoding or {}).items() if field not in unknown}
        spec = self._spec(self.weights)
        self.name = data.task or spec.task
        if not self.name:
            raise UserError(
                f"{path} is not a run, so it has no task of its own. Name one, as in "
                "--gin.MIXTURE_OR_TASK_NAME=lipkey_summary."
            )
        self._held_out = data.held_out() or spec.held_out_languages
        self._held_out_corpora = data.held_out_corpora() or spec.held_out_corpora
        data.check_split(self._split)
        self._splits = self._prepare_tasks(spec)
        self._evaluations: dict[tuple[int, int], TaskEvaluation] = {}
        self.lead: Scores = {}  # These two go with `checkpoint`, once that is evaluated.
        self.lengths: MeanLengths = {}

    def evaluate(self, weights: Weights) -> "Scores":
        from ringkas.eval.seqio_baseline import lead_scores, output_lengths

        spec = self._spec(weights)
        self._record(weights, spec)
        evaluation = self._evaluation(spec.lengths)
        make_engine, score = self._load(weights, spec)
        scores = evaluation(make_engine(), score, weights.step)
        if weights.step == self.weights.step:
            self.lead = lead_scores(evaluation.outputs, evaluation.groups)
            self.lengths = output_lengths(evaluation.outputs)
        return scores | {self.name: scores.get(self.name, {})}

    def infer(self) -> list[epath.Path]:
        from ringkas.eval.seqio_evaluation import write_inferences

        spec, vocabulary = self._spec(self.weights), self.weights.vocabulary
        self._record(self.weights, spec)
        make_engine, score = self._load(self.weights, spec)
        model = score if self._mode == "score" else make_engine()
        return [
            write_inferences(task, split, spec.lengths, vocabulary, model, self._folder)
            for task, split in self._splits.items()
        ]

    def _spec(self, weights: Weights) -> ModelSpec:
        lengths = weights.config.fit_lengths({**weights.spec.lengths, **self._data.lengths})
        return weights.spec.with_decoding(self._decoding).with_lengths(lengths)

    def _prepare_tasks(self, spec: ModelSpec) -> "dict[seqio.Task, str]":
        """Registers the tasks, and returns the split to read of each."""
        vocabulary = self.weights.vocabulary
        format = choose_format(spec.marker_in_source, spec.prompts)
        format.check_room(vocabulary, spec.lengths["inputs"])
        if spec.prompts:
            name = self.weights.name
            _logger.info("%s has not learned the markers, so PROMPTS ask it for each field.", name)
        with hosts.primary_host_first():
            self._data.register(vocabulary, format)
            from ringkas.tasks import registry  # It needs TensorFlow.

            splits = registry.prediction_splits(
                self.name,
                self._split,
                needs_target=self._mode != "predict",
                needs_metric=self._mode == "evaluate",
            )
        for task in splits:
            registry.check_features(task, vocabulary)
        return splits

    def _evaluation(self, lengths: dict[str, int]) -> "TaskEvaluation":
        """Returns the tokenised splits. Checkpoints with the same lengths share them."""
        from ringkas.eval.seqio_evaluation import TaskEvaluation, task_groups
        from ringkas.tasks.registry import is_held_out

        key = lengths["inputs"], lengths["targets"]
        if key not in self._evaluations:
            unseen = self._held_out, self._held_out_corpora
            held_out = [task for task in self._splits if is_held_out(task, *unseen)]
            groups = task_groups(self.name, self._splits, held_out)
            logs = self._folder / "inference_eval"
            vocabulary = self.weights.vocabulary
            self._evaluations[key] = TaskEvaluation(self._splits, groups, lengths, vocabulary, logs)
        return self._evaluations[key]

    def _load(
        self, weights: Weights, spec: ModelSpec
    ) -> tuple[Callable[[], Engine], "ScoreTargets"]:
        """Puts the parameters on the devices, where they stay as long as the result is held."""
        hardware, vocabulary = self._hardware, self.weights.vocabulary
        config, params = weights.load(self._mesh, hardware.fully_sharded)
        make_engine = functools.partial(Engine, spec, config, vocabulary, params, hardware)
        score = functools.partial(score_targets, config, vocabulary, params, hardware)
        return make_engine, score

    def _record(self, weights: Weights, spec: ModelSpec) -> None:
        from ringkas.tasks.seqio_task import article_source

        data = self._data
        names = {task.name for task in self._splits}
        if self._mode == "evaluate":
            names.add(self.name)
        sources = filter(None, map(article_source, self._splits))
        fingerprints = sorted({source.prepared.fingerprint for source in sources})
        evaluation = Evaluation(
            mode=self._mode,
            task=self.name,
            tasks=sorted(names),
            split=self._split,
            data_dir=", ".join(str(absolute(folder)) for folder in data.folders.values()) or None,
            corpus=", ".join(fingerprints) or None,
            checkpoint=weights.location,
            step=weights.step,
            # What the texts and scores depend on, apart from the weights and the articles.
            settings={
                "lengths": dict(spec.lengths),
                "decoding": {field: vars(how) for field, how in spec.decoding.items()},
                "prompts": dict(spec.prompts),
                "marker_in_source": spec.marker_in_source,
                "held_out_languages": self._held_out,
                "held_out_corpora": self._held_out_corpora,
                "dtype": self._hardware.dtype,
                "signature": signature(
                    convention=data.convention, stem_rouge=data.stem_rouge, use_title=False
                ),
            },
        )
        record(self._folder, evaluation)
