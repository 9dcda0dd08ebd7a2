"""Tries decoding settings on dev, and picks one only if its gain is beyond noise."""

import logging
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ringkas.checkpoints.tuned_decoding import TUNED_SETTINGS
from ringkas.checkpoints.weights import Weights
from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.eval.predictor import Predictor
from ringkas.metrics.scoring import ArticleScores, average, score_each
from ringkas.metrics.significance import LEVEL, estimate
from ringkas.spec.decoding import Decoding
from ringkas.tasks import structured

MOST_ARTICLES = 500
_BEAM_SIZES = (1, 4, 8)
_LENGTH_PENALTIES = (0.5, 1.0, 1.5, 2.0)
_LENGTH_QUANTILES = (0.25, 0.5)  # Of the references' lengths, as `min_length`.
_COPY_BONUSES = (0.0, 3.0, 5.0)
_AT_ONCE = 4  # Searches that share a source pass. Each needs as much memory as a field does.
_RESAMPLES = 10_000
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    decoding: Decoding
    score: float
    length: float  # The predictions' mean.
    gain: float = 0  # Over the present settings.
    p: float = 1  # Corrected for the number of trials.

    @property
    def settings(self) -> dict[str, float]:
        return {name: getattr(self.decoding, name) for name in TUNED_SETTINGS}


@dataclass(frozen=True)
class FieldTrials:
    metric: str
    articles: int
    reference_length: float
    trials: Sequence[Trial]  # The first has the present settings.

    @property
    def winner(self) -> Trial | None:
        """The best of those whose gain is significant."""
        gaining = (each for each in self.trials if each.gain > 0 and each.p < LEVEL)
        return max(gaining, key=lambda each: each.score, default=None)


@dataclass(frozen=True)
class Judge:
    """Which articles and scores decide."""

    most_articles: int = MOST_ARTICLES
    metrics: Sequence[str] = ()  # The first of a field's decides, or else its ROUGE-1 or F1@M.
    convention: str = "lipkey"
    stem_rouge: bool = False


def try_decoding(
    predictor: Predictor,
    weights: Weights,
    dev: Iterable[Article],
    fields: Sequence[str],
    judge: Judge,
) -> dict[str, FieldTrials]:
    """Returns the trials of each field that dev has in a language that the weights have learnt."""
    if predictor.translates:
        raise UserError("The run answers in another language, and dev has no references for that.")
    languages = weights.spec.languages
    known = [each for each in dev if each.language in languages or not languages]
    random.Random(0).shuffle(known)
    results = {}
    for field in fields:
        gold = [each for each in known if each.article and structured.has_field(each, field)]
        # Two corpora may have the same ids.
        articles = [replace(x, id=str(i)) for i, x in enumerate(gold[: judge.most_articles])]
        if not articles:
            _logger.warning("No dev article in a trained language has a %s to tune on.", field)
        elif predictor.decoding[field].samples:
            _logger.warning("The %s is sampled, so it has no search to tune.", field)
        else:
            results[field] = _FieldSearch(predictor, weights, articles, field, judge).run()
    return results


class _FieldSearch:
    def __init__(
        self,
        predictor: Predictor,
        weights: Weights,
        articles: Sequence[Article],
        field: str,
        judge: Judge,
    ) -> None:
        self._predictor, self._weights, self._judge = predictor, weights, judge
        self._articles, self._field = articles, field
        self._present = replace(predictor.decoding[field], alternatives=1)  # Only the first counts.
        self._rows: dict[Decoding, list[ArticleScores]] = {}

    def run(self) -> FieldTrials:
        """Changes one setting at a time, and then tries the best value of each together."""
        present = self._with_best_copy_bonus()
        values: dict[str, Sequence[Any]] = {
            "length_penalty": _LENGTH_PENALTIES,
            "min_length": (0, *self._least_lengths()),
            "beam_size": _BEAM_SIZES,
        }
        changed = {
            name: [present, *(replace(present, **{name: value}) for value in tried)]
            for name, tried in values.items()
        }
        self._try([each for group in changed.values() for each in group])
        best = {name: getattr(max(group, key=self._score), name) for name, group in changed.items()}
        self._try([replace(present, **best)])
        return self._tested()

    def _with_best_copy_bonus(self) -> Decoding:
        """This comes first, as without a bonus such a model fills a least length with loops."""
        if self._weights.config.has_learnt_copying:
            return self._present
        tried = [self._present, *(replace(self._present, copy_bonus=x) for x in _COPY_BONUSES)]
        self._try(tried)
        return max(tried, key=self._score)

    def _least_lengths(self) -> list[int]:
        vocabulary, room = self._weights.vocabulary, self._weights.spec.lengths["targets"]
        targets = (
            structured.encode_target(each, self._field, vocabulary, room).ids
            for each in self._articles
        )
        lengths = [len(ids) - len(vocabulary.forced_prefix(ids)) - 1 for ids in targets]  # No end.
        return [int(each) for each in np.quantile(lengths, _LENGTH_QUANTILES)]

    def _try(self, settings: Sequence[Decoding]) -> None:
        new = [each for each in dict.fromkeys(settings) if each not in self._rows]
        for start in range(0, len(new), _AT_ONCE):
            group = new[start : start + _AT_ONCE]
            first, last = len(self._rows) + 1, len(self._rows) + len(group)
            _logger.info("Trying settings %d to %d for the %s.", first, last, self._field)
            columns = self._predictor.variants(self._articles, self._field, group)
            for decoding, predictions in zip(group, columns, strict=True):
                self._rows[decoding] = score_each(
                    predictions,
                    self._articles,
                    convention=self._judge.convention,
                    stem_rouge=self._judge.stem_rouge,
                    use_title=False,
                    notify=_logger.debug,
                )

    @property
    def _metric(self) -> str:
        scored = {key for row in self._rows[self._present] for key in row.values}
        usual = f"{self._field}/f1@m", f"{self._field}/rouge1"  # A text has no F1.
        return next(key for key in (*self._judge.metrics, *usual) if key in scored)

    def _score(self, decoding: Decoding) -> float:
        return average(self._rows[decoding], self._judge.convention)[self._metric]

    def _tested(self) -> FieldTrials:
        key = self._metric
        systems = {repr(decoding): rows for decoding, rows in self._rows.items()}
        present, *others = systems
        baselines = dict.fromkeys(others, present)
        estimates = estimate({"": systems}, baselines, self._judge.convention, _RESAMPLES, seed=0)
        trials = []
        for decoding, each in zip(self._rows, estimates, strict=True):
            trial = Trial(decoding, each.scores[key], each.lengths[self._field]["predictions"])
            if each.baseline:
                trial = replace(trial, gain=each.differences[key].value, p=each.corrected_p[key])
            trials.append(trial)
        reference_length = estimates[0].lengths[self._field]["references"]
        return FieldTrials(key, len(self._articles), reference_length, trials)
