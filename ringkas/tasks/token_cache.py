"""Runs a SeqIO task's train split, and keeps its token ids on disk, memory-mapped."""

import array
import json
import logging
import shutil
from collections.abc import Mapping

import filelock
import numpy as np
import seqio
import tensorflow as tf
from etils import epath

from ringkas.errors import UserError
from ringkas.files import atomic_folder
from ringkas.progress import progress
from ringkas.tasks.cache_folder import cache_folder, cache_key, is_intact, write_checksums
from ringkas.tasks.seqio_task import ArticleTask
from ringkas.tasks.tally import Tally, tallied
from ringkas.tasks.token_files import TokenCache
from ringkas.vocabulary.base import Vocabulary

_logger = logging.getLogger(__name__)
_FEATURES = ("inputs", "targets")
_PROBED_EXAMPLES = 256
_FEW_TOKENS = 2**20


def token_key(task: ArticleTask, lengths: Mapping[str, int], vocabulary: Vocabulary) -> str:
    """Returns the name of the cache's entry for one of our tasks."""
    corpus = task.source.prepared.fingerprint
    return cache_key(corpus, vars(task.spec), vars(task.format), vocabulary.description, lengths)


def training_tokens(
    task: seqio.Task, lengths: Mapping[str, int], vocabulary: Vocabulary, seed: int = 0
) -> TokenCache:
    """Returns the task's training examples as token ids, from the cache if they are there.

    `seed` is for random preprocessors. Only tasks that may have one are not kept in the cache.
    """
    is_ours = isinstance(task, ArticleTask)
    key = token_key(task, lengths, vocabulary) if is_ours else cache_key(task.name)
    folder = epath.Path(cache_folder("tokens"), key)
    with filelock.FileLock(cache_folder("locks") / key):
        if not (is_ours and is_intact(folder)):
            _write(folder, task, lengths, vocabulary, seed)
        cache = TokenCache.read(folder)
        if is_ours:
            _report_skipped(task)
            return cache
        # Nothing tells us when a user's code or data has changed, so its tokens are not kept.
        shutil.rmtree(folder, ignore_errors=True)  # The mapped files outlive their names.
    if len(cache.inputs) < _FEW_TOKENS:  # Many epochs may be held, and a map keeps its file open.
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


def _write(
    folder: epath.Path,
    task: seqio.Task,
    lengths: Mapping[str, int],
    vocabulary: Vocabulary,
    seed: int,
) -> None:
    dataset = _train_split(task, lengths, seed)
    total = task.num_input_examples("train")
    examples = progress(dataset.as_numpy_iterator(), task.name, total, unit=" articles", delay=3)
    tally = Tally(vocabulary.unknown_id)
    offsets = {name: array.array("q", [0]) for name in _FEATURES}
    with atomic_folder(folder) as staged:
        with open(staged / "inputs", "wb") as inputs, open(staged / "targets", "wb") as targets:
            for example in tallied(examples, lengths, tally):
                for name, file in zip(_FEATURES, (inputs, targets), strict=True):
                    file.write(np.asarray(example[name], np.int32).tobytes())
                    offsets[name].append(offsets[name][-1] + len(example[name]))
        if not all(each[-1] for each in offsets.values()):
            raise UserError(
                f"The train split of {task.name} gives no tokens. Check its preprocessors."
            )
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
