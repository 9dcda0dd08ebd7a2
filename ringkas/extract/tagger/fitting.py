"""Fits a tagger on an archive."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ringkas.corpus import Article
from ringkas.corpus.spool import Spool, spooled
from ringkas.extract.fitted import Frequencies, FrequencyCounter
from ringkas.extract.frequent import count_tags, tags_of
from ringkas.extract.hashing import Mask
from ringkas.extract.parallel import map_articles
from ringkas.extract.tagger.calibration import HeldOut, fit_calibration
from ringkas.extract.tagger.features import Features, features_of
from ringkas.extract.tagger.identity import fingerprint
from ringkas.extract.tagger.model import Tagger
from ringkas.extract.tagger.proposals import propose
from ringkas.extract.tagger.ranker import fit_ranker, subsample
from ringkas.extract.tagger.tag_index import TagIndex, index_tags
from ringkas.extract.tagger.time_order import (
    FEWEST_ARTICLES,
    Stamp,
    latest_year,
    oldest_first,
    tags_drift,
)
from ringkas.extract.tagger.training_index import TrainingIndex, build_index, record_of

_logger = logging.getLogger(__name__)
_FOLDS = 20
_STRETCHES = 5
_RANKER_ARTICLES = 1600  # They take most of the time, and more gain nothing in cross-validation.
_PERIOD = 400  # In articles: how far past its index the ranker learns to tag.
_MOST_PERIODS = 6
_PAST_SHARE = 0.2  # So many of the oldest articles only ever serve as the past.
_CALIBRATION_SHARE = 0.25

_View = tuple[str, int]  # A language, and a fold or period: the index that an article is shown.


def fit_tagger(articles: Iterable[Article], by_time: bool | None = None) -> Tagger:
    """Indexes the articles and trains the ranker. Their text is spooled to disk meanwhile.

    An article's features come from an index without it, as a new article's do. If tags change
    over time, that index has only older articles. `by_time` is `extract`'s `time_order`.
    """
    with spooled(articles) as spool:
        known_tags = {code: index_tags(tags, code) for code, tags in count_tags(spool).items()}
        stamps, groups, in_time = _grouped(stamps_of(spool), by_time)
        if in_time:
            drawn = np.flatnonzero(groups)
        else:
            drawn = np.random.default_rng(0).permutation(len(stamps))[:_RANKER_ARTICLES]
        ordered = (spool[stamp.number] for stamp in stamps)
        by_language, pasts = index_articles(ordered, known_tags, groups if in_time else None)
        if in_time:
            by_language = {code: each.as_timeline() for code, each in by_language.items()}

        languages = np.array([stamp.language for stamp in stamps])
        views = {}
        for code, group in set(zip(languages[drawn].tolist(), groups[drawn].tolist(), strict=True)):
            training, own = by_language[code], groups[languages == code]
            views[code, group] = (
                training.before(own < group, pasts[code, group])
                if in_time
                else training.holding_out(own == group)
            )
        # `map_articles` passes only an article, so its id names its group.
        shown = (replace(spool[stamps[i].number], id=str(groups[i])) for i in drawn)
        rows = map_articles(partial(_rows, views), shown, "Learning to rank")
        return _with_ranker(by_language, rows, count=len(drawn))


def stamps_of(spool: Spool[Article]) -> list[Stamp]:
    """Returns a stamp for each article that has tags."""
    return [
        Stamp(
            number=number,
            id=each.id,
            language=each.language,
            date=each.date,
            fingerprint=fingerprint(each),
            tags=tuple(tags),
            year=latest_year(each.article),
        )
        for number, each in enumerate(spool)
        if (tags := tags_of(each))
    ]


def _grouped(stamps: list[Stamp], by_time: bool | None) -> tuple[list[Stamp], np.ndarray, bool]:
    """Returns the articles in the index's order, their groups, and whether those are periods.

    Otherwise they are folds.
    """
    if by_time is not False and len(stamps) >= FEWEST_ARTICLES:
        ordered, evidence = oldest_first(stamps)
        evidence = evidence or ("order" if by_time else None)
        if evidence and tags_drift(ordered):
            _logger.info(
                "Tags change over time, by the articles' %s, so the tagger learns from the past "
                "for what comes next.",
                evidence,
            )
            return ordered, _periods(len(ordered)), True
        if not evidence and (tags_drift(ordered) or tags_drift(ordered[::-1])):
            _logger.info(
                "Tags change along the archive, and nothing shows which end is the newest. With "
                "dates, or --time-order if it runs oldest first, recent tags would count for more."
            )
            return ordered, _stretches(ordered), False
    return stamps, np.array([stamp.fingerprint % _FOLDS for stamp in stamps]), False


def _stretches(stamps: Sequence[Stamp]) -> np.ndarray:
    """Returns folds of consecutive articles. A duplicate goes with its first copy.

    An article is then held out with those of its own time, whichever way that runs.
    """
    folds: dict[int, int] = {}
    for place, stamp in enumerate(stamps):
        folds.setdefault(stamp.fingerprint, place * _STRETCHES // len(stamps))
    return np.array([folds[stamp.fingerprint] for stamp in stamps])


def _periods(count: int) -> np.ndarray:
    """Numbers the periods of the ranker's articles from 1, after a past that is 0."""
    learned = min(_MOST_PERIODS * _PERIOD, round(count * (1 - _PAST_SHARE)))
    return np.maximum((np.arange(count) - (count - learned)) // _PERIOD + 1, 0)


def index_articles(
    articles: Iterable[Article],
    known_tags: dict[str, TagIndex],
    periods: np.ndarray | None = None,
    earlier: Mapping[str, TrainingIndex] | None = None,
) -> tuple[dict[str, TrainingIndex], dict[_View, Frequencies]]:
    """Returns each language's index, and the frequencies as they were before each period."""
    earlier = earlier or {}
    counters = {
        code: FrequencyCounter(start=earlier[code].frequencies if code in earlier else None)
        for code in known_tags
    }
    numbers, pasts = defaultdict(list), {}
    with spooled(map_articles(partial(record_of, known_tags), articles, "Reading")) as records:
        for number, record in enumerate(records):
            counter = counters[record.language]
            if periods is not None and (view := (record.language, periods[number])) not in pasts:
                pasts[view] = counter.total()
            counter.add(record.terms.keys)
            numbers[record.language].append(number)
        by_language = {
            code: build_index(
                map(records.__getitem__, numbers[code]),
                tags,
                counters[code].total(),
                earlier.get(code),
            )
            for code, tags in known_tags.items()
        }
    return by_language, pasts


def _rows(views: Mapping[_View, TrainingIndex], article: Article) -> tuple[Features, Mask, int]:
    """Returns the features of an article's proposals, which of them are tags, and its tag count."""
    training, gold = views[article.language, int(article.id)], tags_of(article)
    proposals = propose(article, training)
    numbers = [training.tags.numbers[form] for form in gold]
    chosen = np.append(np.isin(proposals.tags, numbers), proposals.new_among(numbers, training))
    features = features_of(proposals, training)
    return {name: values.astype(np.float32) for name, values in features.items()}, chosen, len(gold)


def _with_ranker(
    by_language: Mapping[str, TrainingIndex], rows: Iterable[tuple[Features, Mask, int]], count: int
) -> Tagger:
    """Calibrates a ranker on the last articles, which it has not seen. Then trains on all."""
    cut = count - int(_CALIBRATION_SHARE * count)
    in_time = any(training.in_time_order for training in by_language.values())
    examples, last = [], []
    for number, (features, chosen, tags) in enumerate(rows):
        # As in F1@5, a right tag counts for less among many. Other corpora gain nothing by it.
        worth = 1 / (5 + tags) if in_time else 1.0
        examples.append(subsample(features, chosen, worth, number))
        if number >= cut and len(chosen):
            last.append((features, chosen, tags))
    first = fit_ranker(examples[:cut])
    held_out = [HeldOut(first.scores(features), chosen, tags) for features, chosen, tags in last]
    return Tagger(by_language, fit_ranker(examples), fit_calibration(held_out))
