"""Runs a model over SeqIO tasks, and writes their scores and predictions as T5X does."""

import functools
import itertools
import json
import numbers
import os
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import seqio
import tensorflow as tf
from etils import epath

from ringkas.corpus import Article
from ringkas.corpus.article import Alternative
from ringkas.decoding.engine import Engine
from ringkas.decoding.generator import Hypothesis, Request, Target
from ringkas.decoding.scheduler import Scheduler
from ringkas.decoding.second_search import generate_without_loops
from ringkas.devices.hosts import is_primary_host
from ringkas.errors import UserError, naming_file
from ringkas.eval.predictor import CHUNK
from ringkas.eval.writer import Order, Writer
from ringkas.files import atomic_file, atomic_folder, is_remote
from ringkas.log_files import LogFile
from ringkas.spec.decoding import OTHER
from ringkas.spec.model import ModelSpec
from ringkas.tasks import structured
from ringkas.tasks.catalogue import UNNAMED, full_name, split_name
from ringkas.tasks.seqio_task import ArticleTask, has_reference
from ringkas.tasks.tally import Tally, tallied
from ringkas.vocabulary.base import Vocabulary

Scores = dict[str, dict[str, float]]  # By task, then by metric.
Groups = Mapping[str, Collection[str]]  # The tasks to average, by the name of their mean.
# Takes (source, target) pairs of token ids, and returns the targets' log-probabilities.
ScoreTargets = Callable[[Sequence[tuple[np.ndarray, np.ndarray]]], np.ndarray]
_Example = Mapping[str, Any]
_SHOWN = ("id", "language", "inputs_pretokenized", "targets_pretokenized")


class TaskOutput(NamedTuple):
    """What one of our tasks read and wrote. The last two are as its metric takes them."""

    articles: Sequence[Article]
    targets: Sequence[_Example]
    predictions: Sequence[Any]


class _NoConversion(seqio.PassThroughFeatureConverter):
    """Leaves the examples as they are, since the engine pads each batch itself."""

    TASK_FEATURES: ClassVar[dict[str, Any]] = {}
    pack = False


class _Logger(seqio.TensorBoardLogger):
    """Adds SeqIO's JSON files, staged: its own logger would leave them cut short after a kill."""

    def __call__(self, task_name: str, *arguments: Any, **options: Any) -> None:
        log = epath.Path(self.output_dir, f"{task_name}-metrics.jsonl")
        in_bucket = is_remote(log)
        # A bucket cannot append, so there each evaluation gets a new event file.
        write_events = seqio.TensorBoardLogger(self.output_dir) if in_bucket else super().__call__
        with naming_file(self.output_dir):
            write_events(task_name, *arguments, **options)
        with atomic_folder(log.parent) as staged:
            if log.exists() and not in_bucket:
                log.copy(staged / log.name)
            seqio.JSONLogger(str(staged))(task_name, *arguments, **options)
            if in_bucket and (line := staged / log.name).exists():
                LogFile(log).append(line.read_bytes())
                line.unlink()


class TaskEvaluation:
    """Scores a model on each task's split through `seqio.Evaluator`.

    It tokenises each split once, so every engine that it is called with must have the same spec.
    """

    def __init__(
        self,
        splits: Mapping[seqio.Task, str],
        groups: Groups,
        lengths: Mapping[str, int],
        vocabulary: Vocabulary,
        folder: epath.Path,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.groups, self._vocabulary, self._length = groups, vocabulary, lengths["targets"]
        self.outputs: dict[ArticleTask, TaskOutput] = {}  # Of the latest call.
        self._orders: dict[ArticleTask, list[Order]] = {}
        self._evaluators = {
            task: seqio.Evaluator(
                task.name,
                _NoConversion(),
                eval_split=split,
                sequence_length=lengths,
                logger_cls=[_Logger] if is_primary_host() else [],
                log_dir=str(folder),
                async_compute_metrics=False,
            )
            for task, split in splits.items()
        }
        for task, split in splits.items():
            dataset = self._evaluators[task].cached_task_datasets[task.name]
            tally = Tally(vocabulary.unknown_id)
            examples = tallied(dataset.as_numpy_iterator(), lengths, tally, targets=False)
            if not sum(1 for _ in examples):
                raise UserError(f"The {split} split of {task.name} is empty. Check its source.")
            tally.report(f"{task.name}, {split}")

    def __call__(self, engine: Engine, score: ScoreTargets, step: int) -> Scores:
        """Returns the tasks' scores, and then each group's means."""
        scores: Scores = {}
        for task, evaluator in self._evaluators.items():
            if isinstance(task, ArticleTask):
                scores[task.name] = self._evaluate_articles(task, engine, step)
                continue
            future, _ = evaluator.evaluate(
                compute_metrics=True,
                step=step,
                predict_fn=functools.partial(self._predict, engine, None),
                predict_with_aux_fn=functools.partial(self._predict, engine, score),
                score_fn=functools.partial(_score, score),
            )
            values = {k: getattr(v, "value", v) for k, v in future.result()[task.name].items()}
            numeric = {k: float(v) for k, v in values.items() if isinstance(v, numbers.Real)}
            scores[task.name] = numeric
        for name, means in group_means(scores, self.groups).items():
            scores[name] = means
            metrics = {key: seqio.metrics.Scalar(value) for key, value in means.items()}
            for logger in evaluator.loggers:
                logger(name, step, metrics, dataset=None, inferences=None, targets=None)
        return scores

    def _evaluate_articles(self, task: ArticleTask, engine: Engine, step: int) -> dict[str, float]:
        """Scores and logs as the evaluator would, which takes only ids and so no edited text."""
        evaluator = self._evaluators[task]
        dataset = evaluator.cached_task_datasets[task.name]
        examples = list(dataset.as_numpy_iterator())
        writer = Writer(engine.spec, task.vocabulary, task.format)
        if task not in self._orders:
            self._orders[task] = [_order(writer, task, engine.spec, each) for each in examples]
        written = writer.write(Scheduler(engine).generate, self._orders[task])
        predictions = [each.texts[task.spec.targets[0]][0].text for each in written]
        targets = [task.postprocess_fn("", example=each, is_target=True) for each in examples]
        articles = [order.article for order in self._orders[task]]
        self.outputs[task] = TaskOutput(articles, targets, predictions)
        (metric,) = task.predict_metric_fns
        scores = metric(targets, predictions)
        metrics = {key: seqio.metrics.Scalar(value) for key, value in scores.items()}
        shown = list(map(structured.show_field, predictions))
        inferences = {"output": shown, "prediction": predictions}
        for logger in evaluator.loggers:
            logger(task.name, step, metrics, dataset, inferences, targets)
        return scores

    def _predict(
        self,
        engine: Engine,
        score: ScoreTargets | None,
        dataset: tf.data.Dataset,
        model_feature_shapes: Any = None,
    ) -> Any:
        """SeqIO's `predict_fn`, or with `score` its `predict_with_aux_fn`."""
        indices, examples = zip(*dataset.as_numpy_iterator(), strict=True)
        results = _generate(engine, examples, self._vocabulary)
        # SeqIO stacks the rows into one array.
        end, length = self._vocabulary.end_id, self._length
        rows = [(found[0].tokens + [end] * length)[:length] for found in results]
        predictions = list(zip(indices, rows, strict=True))
        if not score:
            return predictions
        pairs = []
        for example, row in zip(examples, rows, strict=True):
            prefix = self._vocabulary.forced_prefix(example["targets"].tolist())
            written = row[: row.index(end) + 1] if end in row else row
            pairs.append((example["inputs"], np.array(prefix + written)))
        return predictions, {"scores": score(pairs).tolist()}


class TaskLosses:
    """Holds each task's split as token ids, to find a model's loss on them."""

    def __init__(
        self,
        splits: Mapping[seqio.Task, str],
        groups: Groups,
        lengths: Mapping[str, int],
        vocabulary: Vocabulary,
    ) -> None:
        self._groups = groups
        self._pairs = {
            task.name: [_pair(x) for x in _examples(task, split, lengths) if has_reference(task, x)]
            for task, split in splits.items()
        }
        self._tokens = {  # Those that carry a loss.
            name: sum(len(ids) - len(vocabulary.forced_prefix(ids.tolist())) for _, ids in pairs)
            for name, pairs in self._pairs.items()
        }

    def __call__(self, score: ScoreTargets) -> dict[str, float]:
        """Returns each task's mean loss over its target tokens, and then each group's mean."""
        # One call for all the tasks, so that one shape is compiled.
        log_probs = iter(score([pair for pairs in self._pairs.values() for pair in pairs]))
        losses: Scores = {}
        for name, pairs in self._pairs.items():
            total = sum(itertools.islice(log_probs, len(pairs)))
            if tokens := self._tokens[name]:
                losses[name] = {"loss": float(-total / tokens)}
        losses |= group_means(losses, self._groups)
        return {name: row["loss"] for name, row in losses.items()}


def task_groups(
    name: str, averaged: Iterable[seqio.Task], held_out: Iterable[seqio.Task]
) -> dict[str, list[str]]:
    """Returns the tasks behind a mixture's means. What is held out gets means of their own."""
    apart = [task.name for task in held_out]
    others = [task.name for task in averaged if task.name not in apart]
    return {f"{name}_held_out": apart, name: others} if others else {name: apart}


def group_means(scores: Scores, groups: Groups) -> Scores:
    """Returns each metric's mean over the tasks of a group that report it.

    A group that spans several corpora also has each one's means, as in `pt:title/rouge1`.
    """
    means: Scores = {}
    for name, tasks in groups.items():
        columns: dict[str, list[float]] = {}
        spans_corpora = len({split_name(task)[0] for task in tasks} - {UNNAMED}) > 1
        for task in (task for task in scores if task in tasks):
            for corpus in (
                dict.fromkeys([UNNAMED, split_name(task)[0]]) if spans_corpora else [UNNAMED]
            ):
                for key, value in scores[task].items():
                    columns.setdefault(full_name(corpus, key), []).append(value)
        if columns and name not in scores:
            means[name] = {key: statistics.fmean(values) for key, values in columns.items()}
    return means


def write_inferences(
    task: seqio.Task,
    split: str,
    lengths: Mapping[str, int],
    vocabulary: Vocabulary,
    model: Engine | ScoreTargets,
    folder: epath.Path,
) -> epath.Path:
    """Writes each example's inputs, with an engine's prediction or else with its target's score."""
    folder.mkdir(parents=True, exist_ok=True)
    mode = "predict" if isinstance(model, Engine) else "score"
    path, tally = folder / f"{task.name}-{mode}.jsonl", Tally(vocabulary.unknown_id)
    examples = tallied(_examples(task, split, lengths), lengths, tally, targets=mode == "score")

    def outputs(chunk: list[_Example]) -> Iterator[dict[str, Any]]:
        if not isinstance(model, Engine):
            scores = zip(chunk, model(list(map(_pair, chunk))).tolist(), strict=True)
            yield from ({"score": score if has_reference(task, x) else None} for x, score in scores)
            return
        if isinstance(task, ArticleTask):
            writer = Writer(model.spec, task.vocabulary, task.format)
            orders = [_order(writer, task, model.spec, example) for example in chunk]
            for texts, notes in writer.write(Scheduler(model).generate, orders):
                yield _inference(texts[task.spec.targets[0]], notes)
            return
        for found in _generate(model, chunk, vocabulary):
            decoded = [
                Alternative(structured.decode_text(x.tokens, vocabulary), x.score) for x in found
            ]
            yield _inference(decoded, [])

    # Every host takes part, and the first one writes.
    with atomic_file(path) if is_primary_host() else open(os.devnull, "wb") as file:
        while chunk := list(itertools.islice(examples, CHUNK)):
            for example, output in zip(chunk, outputs(chunk), strict=True):
                inputs = {name: _text(example[name]) for name in _SHOWN if name in example}
                file.write(json.dumps({"inputs": inputs, **output}).encode() + b"\n")
    tally.report(f"{task.name}, {split}")
    return path


def _examples(task: seqio.Task, split: str, lengths: Mapping[str, int]) -> Iterator[_Example]:
    dataset = task.get_dataset(lengths, split, shuffle=False, seed=0, try_in_mem_cache=False)
    return dataset.as_numpy_iterator()


def _pair(example: _Example) -> tuple[np.ndarray, np.ndarray]:
    return example["inputs"], example["targets"]


def _generate(
    engine: Engine, examples: Iterable[_Example], vocabulary: Vocabulary
) -> list[list[Hypothesis]]:
    """Writes the targets of a user's task. Of each reference, only the forced prefix is read."""
    requests = []
    for example in examples:
        prefix = vocabulary.forced_prefix(example["targets"].tolist())
        field = vocabulary.field_of(prefix) or OTHER
        target = Target(field, prefix, engine.spec.decoding[field])
        requests.append(Request(example["inputs"].tolist(), [target]))
    return generate_without_loops(Scheduler(engine).generate, requests, vocabulary)


def _order(writer: Writer, task: ArticleTask, spec: ModelSpec, example: _Example) -> Order:
    """Asks for the field of one of our tasks, as `predict` does."""
    article, field = task.source.to_article(example), task.spec.targets[0]
    language = task.spec.target_language or article.language
    return writer.order(article, task.spec.given, language, {field: spec.decoding[field]})


def _inference(texts: Sequence[Alternative], notes: Sequence[str]) -> dict[str, Any]:
    listed = [{"text": structured.show_field(each.text), "score": each.score} for each in texts]
    record: dict[str, Any] = {"prediction": listed[0]["text"]}
    if len(listed) > 1:
        record["alternatives"] = listed
    if notes:
        record["notes"] = notes
    return record


def _score(
    score: ScoreTargets, dataset: tf.data.Dataset, model_feature_shapes: Any = None
) -> list[tuple[int, float]]:
    """SeqIO's `score_fn`."""
    indices, examples = zip(*dataset.as_numpy_iterator(), strict=True)
    return list(zip(indices, score(list(map(_pair, examples))).tolist(), strict=True))


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value.tolist()
