"""Runs a SeqIO task's train split, and keeps its token ids on disk, memory-mapped."""

import array
import json
import logging
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import filelock
import numpy as np
import seqio
import tensorflow as tf
from etils import epath

from ringkas.errors import UserError
from ringkas.files import atomic_folder
from ringkas.progress import progress
from ringkas.tasks.cache_folder import cache_folder, cache_key, is_intact, write_checksums
from ringkas.tasks.corpora import body_hash
from ringkas.tasks.seqio_task import ArticleTask, article_source
from ringkas.tasks.tally import Tally, tallied
from ringkas.tasks.token_files import TokenCache
from ringkas.vocabulary.base import Vocabulary

_logger = logging.getLogger(__name__)
_FEATURES = ("inputs", "targets")
_PROBED_EXAMPLES = 256
_FEW_TOKENS = 2**20


class _Row(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray
    body: int


def token_key(
    task: ArticleTask,
    lengths: Mapping[str, int],
    vocabulary: Vocabulary,
    left_out: Collection[int] = (),
) -> str:
    """Returns the name of the cache's entry for one of our tasks. No corpus's name is in it."""
    corpus, spec = task.source.prepared.fingerprint, vars(task.spec) | {"corpus": None}
    return cache_key(
        corpus, spec, vars(task.format), vocabulary.description, lengths, sorted(left_out)
    )


def training_tokens(
    task: seqio.Task,
    lengths: Mapping[str, int],
    vocabulary: Vocabulary,
    seed: int = 0,
    left_out: Collection[int] = (),
) -> TokenCache:
    """Returns the task's training examples as token ids, from the cache if they are there.

    `seed` is for random preprocessors. Only tasks that may have one are not kept in the cache.
    The bodies whose hashes are `left_out` are dropped afterwards, so no others are tokenised again.
    """
    is_ours = isinstance(task, ArticleTask)

    def entry(dropped: Collection[int], rows: Iterator[_Row], tally: Tally) -> TokenCache:
        key = token_key(task, lengths, vocabulary, dropped) if is_ours else cache_key(task.name)
        folder = epath.Path(cache_folder("tokens"), key)
        with filelock.FileLock(cache_folder("locks") / key):
            if not (is_ours and is_intact(folder)):
                _write(folder, rows, tally, task.name)
            cache = TokenCache.read(folder)
            if not is_ours:  # Nothing tells us when a user's code or data has changed.
                shutil.rmtree(folder, ignore_errors=True)  # The mapped files outlive their names.
        return cache

    tally = Tally(vocabulary.unknown_id)
    cache = entry((), _tokenised(task, lengths, seed, tally), tally)
    if left_out:
        cache = entry(left_out, _without(cache, left_out, task.name), cache.tally)
    if is_ours:
        _report_skipped(task)
    elif len(cache.inputs) < _FEW_TOKENS:  # Many epochs may be held, and a map keeps its file open.
        return cache._replace(inputs=cache.inputs.copy(), targets=cache.targets.copy())
    return cache


def is_random(task: seqio.Task, lengths: Mapping[str, int]) -> bool:
    """Whether the task's first examples depend on the seed. It warns if they depend on more."""
    if isinstance(task, ArticleTask):
        return False

    def sample(seed: int) -> list[list[bytes]]:
        examples = _train_split(task, lengths, seed).take(_PROBED_EXAMPLES).as_numpy_iterator()
        return [[example[name].tobytes() for name in _FEATURES] for example in examples]

    first = sample(1)
    if first == sample(2**20):
        return False
    if first != sample(1):
        _logger.warning(
            "%s is random in a way that ignores SeqIO's seed, so a restart will not be exact. Give "
            "its preprocessor a seed with seqio.map_over_dataset(num_seeds=1).",
            task.name,
        )
    return True


def _train_split(task: seqio.Task, lengths: Mapping[str, int], seed: int) -> tf.data.Dataset:
    tf.random.set_seed(seed)  # For preprocessors that call `tf.random` without a seed.
    return task.get_dataset(lengths, "train", shuffle=False, seed=seed, try_in_mem_cache=False)


def _tokenised(
    task: seqio.Task, lengths: Mapping[str, int], seed: int, tally: Tally
) -> Iterator[_Row]:
    dataset = _train_split(task, lengths, seed)
    total = task.num_input_examples("train")
    examples = progress(dataset.as_numpy_iterator(), task.name, total, unit=" articles", delay=3)
    for example in tallied(examples, lengths, tally):
        body = body_hash(example["article"]) if article_source(task) else 0
        yield _Row(example["inputs"], example["targets"], body)


def _without(cache: TokenCache, left_out: Collection[int], name: str) -> Iterator[_Row]:
    kept = np.flatnonzero(~np.isin(cache.bodies, list(left_out)))
    if not kept.size:
        raise UserError(
            f"Every training article of {name} is also in another corpus's dev or test split. "
            "Take one of the two out of CORPORA."
        )
    for index in kept:
        source = cache.inputs[cache.input_offsets[index] : cache.input_offsets[index + 1]]
        targets = cache.targets[cache.target_offsets[index] : cache.target_offsets[index + 1]]
        yield _Row(source, targets, cache.bodies[index])


def _write(folder: epath.Path, rows: Iterable[_Row], tally: Tally, task: str) -> None:
    """Writes an entry. Reading the rows may fill in `tally`."""
    offsets = {name: array.array("q", [0]) for name in _FEATURES}
    bodies = array.array("q")
    with atomic_folder(folder) as staged:
        with open(staged / "inputs", "wb") as inputs, open(staged / "targets", "wb") as targets:
            for row in rows:
                bodies.append(row.body)
                for name, file in zip(_FEATURES, (inputs, targets), strict=True):
                    ids = np.asarray(getattr(row, name), np.int32)
                    file.write(ids.tobytes())
                    offsets[name].append(offsets[name][-1] + len(ids))
        if not all(each[-1] for each in offsets.values()):
            raise UserError(f"The train split of {task} gives no tokens. Check its preprocessors.")
        (staged / "bodies").write_bytes(bodies.tobytes())
        for name in _FEATURES:
            (staged / f"{name}_offsets").write_bytes(offsets[name].tobytes())
        (staged / "tally.json").write_text(json.dumps(vars(tally)))
        write_checksums(staged)


def _report_skipped(task: ArticleTask) -> None:
    spec, source = task.spec, task.source
    total, usable = source.count("train"), source.count_usable("train")
    if usable < total:
        needs = " and ".join(["article", *spec.given, " or ".join(spec.targets)])
        notice = "%s, train: skipped %d of %d articles; each needs %s."
        _logger.warning(notice, task.name, total - usable, total, needs)
    counts = source.field_counts("train")
    for field in spec.targets:
        if lacking := sum(n for have, n in counts if spec.can_use(have) and field not in have):
            notice = "%s, train: %d of %d articles have no %s, and train the other targets."
            _logger.warning(notice, task.name, lacking, usable, field)
