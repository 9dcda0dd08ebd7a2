"""What SeqIO gives a training job, kept in the cache so that the next job need not import it."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import filelock
from etils import epath

from ringkas import settings
from ringkas.errors import UserError
from ringkas.files import atomic_folder
from ringkas.jobs.data import Data, has_seqio
from ringkas.mixture_weights import Weight
from ringkas.tasks import cache_folder as caches
from ringkas.tasks.token_files import cached_tokens
from ringkas.train.sampling import Examples
from ringkas.train.settings import Training
from ringkas.vocabulary.base import Vocabulary

if TYPE_CHECKING:
    from ringkas.jobs.dev_evaluation import DevEvaluation

_logger = logging.getLogger(__name__)
_FILE = "tasks.json"


@dataclass(frozen=True)
class TaskFacts:
    """What a job needs to know of its tasks, apart from their examples. It is JSON data."""

    rates: dict[str, Weight]
    fields: dict[str, list[list[str]]]
    translates: dict[str, str]
    corpus_fingerprint: str | None
    evaluated: list[str]  # The tasks that are scored on dev.
    best_metric: str | None
    best_mode: str


class PreparedTasks(NamedTuple):
    facts: TaskFacts
    examples: list[Examples]
    dev: "DevEvaluation | None" = None  # The cache has none.


def prepare_tasks(
    data: Data, vocabulary: Vocabulary, training: Training, *, will_evaluate: bool
) -> PreparedTasks:
    """Returns a job's tasks. SeqIO is imported only if they are not cached, or to evaluate."""
    key = _key(data, vocabulary, training)
    if key and (stored := _read(key)):
        facts = TaskFacts(**stored["facts"])
        needs_seqio = will_evaluate and facts.evaluated
        if not needs_seqio and (examples := _cached_examples(stored["examples"])):
            for level, message in stored["notices"]:
                _logger.log(level, "%s", message)
            return PreparedTasks(facts, examples)
    if not has_seqio():
        raise UserError(
            "This job needs TensorFlow and SeqIO, as it evaluates or its tasks are not in "
            f"{caches.cache_folder('tasks')}. Install them: pip install seqio. Or set "
            "EVAL_PERIOD=0, make a --dry-run of the job where they are installed, with the same "
            "versions of Python, ringkas and its libraries, and copy that RINGKAS_CACHE here."
        )
    return _through_seqio(data, vocabulary, training, key)


def _through_seqio(
    data: Data, vocabulary: Vocabulary, training: Training, key: str | None
) -> PreparedTasks:
    from ringkas.jobs.dev_evaluation import DevEvaluation
    from ringkas.jobs.training_tasks import TrainingTasks

    with _recorded_notices() as notices:
        data.register(vocabulary)
        tasks = TrainingTasks(data, vocabulary, training)
        dev = DevEvaluation(data, tasks, training)
        examples = tasks.examples()
    facts = TaskFacts(
        rates=tasks.rates,
        fields=tasks.fields,
        translates=tasks.translates,
        corpus_fingerprint=tasks.corpus_fingerprint,
        evaluated=[task.name for task in dev.splits],
        best_metric=dev.best_metric,
        best_mode=dev.best_mode,
    )
    if key and tasks.token_keys:
        described = [
            {"tokens": tokens, "about": [each.rate, each.summed, each.weights, each.name]}
            for tokens, each in zip(tasks.token_keys, examples, strict=True)
        ]
        _write(key, {"facts": dataclasses.asdict(facts), "examples": described, "notices": notices})
    return PreparedTasks(facts, examples, dev)


def _key(data: Data, vocabulary: Vocabulary, training: Training) -> str | None:
    """Returns a hash of all that decides the tasks, or None if a user's code has a part in it.

    No path, device, batch size or seed is in it, so another machine can use the entry.
    """
    if data.extra_tasks or not (fingerprint := data.fingerprint()):
        return None
    return caches.cache_key(
        fingerprint,
        settings.learned(data),
        data.focus_coverage,
        vocabulary.description,
        dict(training.loss_weights),
        bool(training.eval_period),
        bool(training.patience),
        training.best_metric,
        training.best_mode,
        training.keyphrase_metric,
    )


def _cached_examples(described: list[dict[str, Any]]) -> list[Examples] | None:
    examples = []
    for each in described:
        if not (tokens := cached_tokens(each["tokens"])):
            return None
        rate, summed, weights, name = each["about"]
        examples.append(Examples(*tokens.arrays, rate, tuple(summed), tuple(weights), name))
    return examples


def _read(key: str) -> dict[str, Any] | None:
    with _locked_entry(key) as folder:
        return json.loads((folder / _FILE).read_bytes()) if caches.is_intact(folder) else None


def _write(key: str, stored: dict[str, Any]) -> None:
    with _locked_entry(key) as folder, atomic_folder(folder) as staged:
        (staged / _FILE).write_text(json.dumps(stored))
        caches.write_checksums(staged)


@contextlib.contextmanager
def _locked_entry(key: str) -> Iterator[epath.Path]:
    with filelock.FileLock(caches.cache_folder("locks") / key):
        yield epath.Path(caches.cache_folder("tasks"), key)


@contextlib.contextmanager
def _recorded_notices() -> Iterator[list[tuple[int, str]]]:
    """Yields what the block logs about the corpus, which every later job must also say."""
    notices = []
    make_record = logging.getLogRecordFactory()

    # A handler would silence a program that has set up no logging.
    def make_and_keep(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*arguments, **options)
        # A damaged cache entry has been made again by then.
        if record.name.startswith("ringkas.") and record.name != caches.__name__:
            notices.append((record.levelno, record.getMessage()))
        return record

    logging.setLogRecordFactory(make_and_keep)
    try:
        yield notices
    finally:
        logging.setLogRecordFactory(make_record)
