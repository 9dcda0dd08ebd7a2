"""Adds newer articles to a fitted tagger, and corrects the tags of those that it has."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ringkas.corpus import Article
from ringkas.corpus.spool import Spool, spooled
from ringkas.extract.frequent import count_tags, tags_of
from ringkas.extract.parallel import map_articles
from ringkas.extract.tagger.fitting import index_articles, stamps_of
from ringkas.extract.tagger.identity import KnownArticles, Place, fingerprint, identity_of
from ringkas.extract.tagger.model import Tagger
from ringkas.extract.tagger.tag_index import index_tags
from ringkas.extract.tagger.time_order import oldest_first
from ringkas.extract.tagger.training_index import (
    TrainingIndex,
    record_of,
    retagged,
    without_unused_tags,
)
from ringkas.text import normal_form

_logger = logging.getLogger(__name__)

Prepare = Callable[[Iterable[Article]], Iterable[Article]]  # Yields one article for each.


def update_tagger(tagger: Tagger, articles: Iterable[Article], prepare: Prepare = iter) -> Tagger:
    """Returns the tagger with these articles in its index. Its ranker and calibration stay.

    An article that it already has keeps its place, and gets the new tags in place of the old.
    """
    old = tagger.by_language
    main = tagger.largest
    with spooled(map(tagger.as_read, articles)) as given, spooled(prepare(given)) as spool:
        stamps, _ = oldest_first(stamps_of(spool))
        numbers = _places(old, [stamp.number for stamp in stamps], given, spool)

        def article_at(place: Place) -> Article:
            return replace(spool[numbers[place]], language=place.language)

        sizes = Counter({code: len(training) for code, training in old.items()})
        known = [place for place in numbers if place.row < sizes[place.language]]
        fresh = [place for place in numbers if place.row >= sizes[place.language]]
        corrected = [x for x in known if _forms_at(old, x) != tags_of(article_at(x)).keys()]
        known_tags = {}
        untagged = (each for each in spool if not tags_of(each))  # For its notice of them.
        for code, tags in count_tags(itertools.chain(map(article_at, numbers), untagged)).items():
            rows = [place.row for place in known if place.language == code]
            spellings = _spellings(old[code], rows, tags) if code in old else tags
            known_tags[code] = index_tags(spellings, code, main.tags.lemmas)
        changed, _ = index_articles(map(article_at, fresh), known_tags, earlier=old)
        for code, training in changed.items():
            places = [place for place in corrected if place.language == code]
            read = partial(record_of, known_tags)
            records = map_articles(read, map(article_at, places), "Correcting")
            training = retagged(training, [place.row for place in places], records)
            training = without_unused_tags(training, code)
            changed[code] = training.as_timeline() if main.in_time_order else training
    _logger.info("Added %d articles; %d were already there.", len(fresh), len(stamps) - len(fresh))
    if corrected:
        _logger.info("Known articles whose tags were replaced: %d.", len(corrected))
    return replace(tagger, by_language={**old, **changed})


def _places(
    old: Mapping[str, TrainingIndex],
    in_order: Sequence[int],
    given: Spool[Article],
    prepared: Spool[Article],
) -> dict[Place, int]:
    """Returns the number of the article that each place gets. Of two versions the later wins."""
    known = KnownArticles()
    for code, training in old.items():
        for row, identity in enumerate(training.identities):
            known.add(identity, Place(code, row))
    sizes = Counter({code: len(training) for code, training in old.items()})
    numbers = {}
    for number in in_order:
        article = prepared[number]
        identity = identity_of(article)
        places = known.find(identity, verbatim=fingerprint(given[number]))
        if not places:
            places = [Place(article.language, sizes[article.language])]
            sizes[article.language] += 1
            known.add(identity, places[0])
        numbers.update(dict.fromkeys(places, number))
    return numbers


def _forms_at(by_language: Mapping[str, TrainingIndex], place: Place) -> set[str]:
    """Returns the normal forms of an indexed article's tags."""
    training = by_language[place.language]
    start, end = training.tagged.indptr[place.row : place.row + 2]
    return {normal_form(training.tags.spellings[x]) for x in training.tagged.indices[start:end]}


def _spellings(training: TrainingIndex, rows: Sequence[int], tags: Sequence[str]) -> list[str]:
    """Returns the known tags, and then the new. One that only `rows` have may be spelt anew."""
    others = np.ones(len(training))
    others[list(rows)] = 0
    is_used_elsewhere = others @ training.tagged > 0
    spellings = list(training.tags.spellings)
    for tag in tags:
        number = training.tags.numbers.get(normal_form(tag))
        if number is None:
            spellings.append(tag)
        elif not is_used_elsewhere[number]:
            spellings[number] = tag
    return spellings
