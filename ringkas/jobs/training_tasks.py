"""The SeqIO side of a training job: its tasks, and the examples that it draws from them."""

import functools
import itertools
import logging

import numpy as np
import seqio

from ringkas.corpus.leaks import warn_of_openings
from ringkas.errors import UserError
from ringkas.jobs.data import Data
from ringkas.mixture_weights import Weight, schedule_steps, weight_at
from ringkas.tasks import registry
from ringkas.tasks.catalogue import LINKED
from ringkas.tasks.seqio_mixtures import JobMixture
from ringkas.tasks.seqio_task import ArticleTask, article_source, target_fields
from ringkas.tasks.token_cache import is_random, token_key, training_tokens
from ringkas.tasks.token_files import TokenCache
from ringkas.train.sampling import Examples, RandomExamples
from ringkas.train.settings import Training
from ringkas.vocabulary.base import Vocabulary

_logger = logging.getLogger(__name__)
_LEAK_SAMPLE = 2000  # Articles. Enough to tell whether leaks are common.
_LEFT_OUT = (
    "%s: training articles left out, as another corpus's dev or test split has them or a "
    "near-duplicate: %s."
)
_HELD_EXAMPLES = 32_768  # Of a random task: more than the sampler looks at together.


class TrainingTasks:
    """The job's tasks that can be trained on."""

    def __init__(self, data: Data, vocabulary: Vocabulary, training: Training) -> None:
        assert data.task
        self._lengths, self._vocabulary, self._training = data.lengths, vocabulary, training
        self._rates = registry.training_rates(data.task, data.held_out(), data.held_out_corpora())
        for task in self._rates:
            registry.check_features(task, vocabulary)
        self._check_loss_weights(data.task)
        self.rates = {task.name: rate for task, rate in self._rates.items()}
        ours = {task: source for task in self._rates if (source := article_source(task))}
        parts = {(source.spec.corpus, source.spec.part): source for source in ours.values()}
        corpora = data.open_corpora()
        self.corpus_fingerprint = corpora.fingerprint(data.used_corpora()) if ours else None
        self._left_out = {
            task: corpora.left_out[x.spec.corpus].values() for task, x in ours.items()
        }
        for name in sorted({corpus for corpus, _ in parts if corpora.left_out[corpus]}):
            _logger.warning(_LEFT_OUT, name, f"{len(corpora.left_out[name]):,}")
        self.translates = dict(LINKED[part] for _, part in parts if part in LINKED)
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
        if all(map(_is_ours, data.catalogue.members(data.task, undrawn=True))):
            self.token_keys = [
                token_key(task, data.lengths, vocabulary, self._left_out[task])
                for task in self._rates
            ]
        samples = (each.sample("train", _LEAK_SAMPLE // len(parts)) for each in parts.values())
        warn_of_openings(itertools.chain.from_iterable(samples), self.fields)

    def examples(self) -> list[Examples]:
        """Returns each task's tokenised training examples."""
        examples = []
        for task, rate in self._rates.items():
            examples.append(self._examples(task, rate))
            if len(self._rates) > 1:
                _logger.info(
                    "%s: %d examples, %s.", task.name, len(examples[-1]), self._share(rate)
                )
        return examples

    def _share(self, rate: Weight) -> str:
        """Words a task's share of the draws, at the start and at the end of any schedule."""
        steps = [1, *schedule_steps(self._rates.values())[-1:]]
        shares = weight_at(rate, steps) / sum(weight_at(x, steps) for x in self._rates.values())
        later = f" at first, and {shares[1]:.1%} from step {steps[1]:,}" if steps[1:] else ""
        return f"{shares[0]:.1%} of the draws{later}"

    def _examples(self, task: seqio.Task, rate: Weight) -> Examples:
        def tokens(epoch: int) -> TokenCache:
            seed = np.random.default_rng([self._training.seed, 2, epoch]).integers(2**30)
            left_out = self._left_out.get(task, ())
            return training_tokens(task, self._lengths, self._vocabulary, int(seed), left_out)

        first, fields = tokens(0), target_fields(task)
        first.tally.report(f"{task.name}, train")
        if not is_random(task, self._lengths):
            summed = fields if len(fields) > 1 else ()
            weights = tuple(self._training.loss_weights.get(field, 1) for field in summed)
            return Examples(*first.arrays, rate, summed, weights, task.name)
        _logger.info("%s is random, so it is drawn anew for each epoch.", task.name)

        @functools.lru_cache(maxsize=2 + _HELD_EXAMPLES // first.tally.examples)
        def redraw(epoch: int) -> Examples:
            return Examples(*tokens(epoch).arrays)

        limits = self._lengths["inputs"], self._lengths["targets"]
        return RandomExamples(
            *first.arrays, rate, name=task.name, redraw=redraw, max_lengths=limits
        )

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


def _is_ours(name: str) -> bool:
    """Whether the settings alone decide the examples: no user's code does, and no seed."""
    provider = registry.find(name)
    is_users = isinstance(provider, seqio.Mixture) and not isinstance(provider, JobMixture)
    return not is_users and all(isinstance(x, ArticleTask) for x in seqio.get_subtasks(provider))
