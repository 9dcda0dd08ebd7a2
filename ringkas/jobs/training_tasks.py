"""The SeqIO side of a training job: its tasks, and the examples that it draws from them."""

import functools
import itertools
import logging
from collections.abc import Mapping

import numpy as np
import seqio

from ringkas.corpus.leaks import warn_of_openings
from ringkas.errors import UserError
from ringkas.jobs.data import Data
from ringkas.tasks import registry
from ringkas.tasks.catalogue import LINKED, mixture_members
from ringkas.tasks.seqio_task import ArticleTask, article_source, target_fields
from ringkas.tasks.token_cache import is_random, token_key, training_tokens
from ringkas.tasks.token_files import TokenCache
from ringkas.train.sampling import Examples, RandomExamples
from ringkas.train.settings import Training
from ringkas.vocabulary.base import Vocabulary

_logger = logging.getLogger(__name__)
_LEAK_SAMPLE = 2000  # Articles. Enough to tell whether leaks are common.
_HELD_EXAMPLES = 32_768  # Of a random task: more than the sampler looks at together.


class TrainingTasks:
    """The job's tasks that can be trained on."""

    def __init__(self, data: Data, vocabulary: Vocabulary, training: Training) -> None:
        assert data.task
        self._lengths, self._vocabulary, self._training = data.lengths, vocabulary, training
        self._rates = registry.training_rates(data.task, data.held_out())
        for task in self._rates:
            registry.check_features(task, vocabulary)
        self._check_loss_weights(data.task)
        self.rates = {task.name: float(rate) for task, rate in self._rates.items()}
        ours = {task: source for task in self._rates if (source := article_source(task))}
        parts = {source.spec.part: source for source in ours.values()}
        self.corpus_fingerprint = next((x.prepared.fingerprint for x in ours.values()), None)
        self.translates = dict(LINKED[part] for part in parts if part in LINKED)
        self.fields: dict[str, list[list[str]]] = {}
        for task, source in ours.items():
            for field in (f for f in source.learned_fields() if self._has_weight(task, f)):
                if list(source.spec.given) not in self.fields.setdefault(field, []):
                    self.fields[field].append(list(source.spec.given))
        # The single-target tasks that are trained on. Only they may choose the best checkpoint.
        self.learned = [
            single
            for task in self._rates
            for single in registry.single_target_tasks([task])
            if all(self._has_weight(task, field) for field in target_fields(single))
        ]
        # Where the cache has each task's tokens. It is empty if any task's are not kept.
        self.token_keys: list[str] = []
        if _is_ours(data.task, data.mixtures):
            self.token_keys = [token_key(task, data.lengths, vocabulary) for task in self._rates]
        samples = (each.sample("train", _LEAK_SAMPLE // len(parts)) for each in parts.values())
        warn_of_openings(itertools.chain.from_iterable(samples), self.fields)

    def examples(self) -> list[Examples]:
        """Returns each task's tokenised training examples."""
        examples = []
        for task, rate in self._rates.items():
            examples.append(self._examples(task, rate))
            if len(self._rates) > 1:
                share = 100 * rate / sum(self._rates.values())
                _logger.info(
                    "%s: %d examples, %.1f%% of the draws.", task.name, len(examples[-1]), share
                )
        return examples

    def _examples(self, task: seqio.Task, rate: float) -> Examples:
        def tokens(epoch: int) -> TokenCache:
            seed = np.random.default_rng([self._training.seed, 2, epoch]).integers(2**30)
            return training_tokens(task, self._lengths, self._vocabulary, int(seed))

        first, fields = tokens(0), target_fields(task)
        first.tally.report(f"{task.name}, train")
        if not is_random(task, self._lengths):
            return Examples(*first.arrays, rate, summed=fields if len(fields) > 1 else ())
        _logger.info("%s is random, so it is drawn anew for each epoch.", task.name)

        @functools.lru_cache(maxsize=2 + _HELD_EXAMPLES // first.tally.examples)
        def redraw(epoch: int) -> Examples:
            return Examples(*tokens(epoch).arrays)

        limits = self._lengths["inputs"], self._lengths["targets"]
        return RandomExamples(*first.arrays, rate, redraw=redraw, max_lengths=limits)

    def _has_weight(self, task: seqio.Task, field: str) -> bool:
        return len(target_fields(task)) < 2 or self._training.loss_weights.get(field, 1) > 0

    def _check_loss_weights(self, name: str) -> None:
        summed = {task: target_fields(task) for task in self._rates if len(target_fields(task)) > 1}
        for task, fields in summed.items():
            if not any(self._has_weight(task, field) for field in fields):
                raise UserError(f"LOSS_WEIGHTS is 0 for every target of {task.name}. Raise one.")
        for field in self._training.loss_weights:
            if not any(field in fields for fields in summed.values()):
                _logger.warning(
                    "LOSS_WEIGHTS[%r] has no effect: it weights a multi-task's target, and %s has "
                    "no such target. MIXTURES weights the tasks of a mixture.",
                    field,
                    name,
                )


def _is_ours(name: str, mixtures: Mapping[str, Mapping[str, float]]) -> bool:
    """Whether the settings alone decide the examples: no user's code does, and no seed."""
    if name in mixtures:
        others = {other: each for other, each in mixtures.items() if other != name}
        return all(_is_ours(member, others) for member in mixtures[name])
    return name in mixture_members() or isinstance(registry.find(name), ArticleTask)
