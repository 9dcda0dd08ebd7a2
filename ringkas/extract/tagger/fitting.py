"""Fits the tagger. The articles stay on disk, and only their sparse vectors in memory."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np

from ringkas.corpus import Article
from ringkas.corpus.spool import spooled
from ringkas.extract.frequencies import FrequencyCounter
from ringkas.extract.parallel import map_articles
from ringkas.extract.tagger.features import features_of
from ringkas.extract.tagger.memory import Memory, record_of, remember
from ringkas.extract.tagger.model import Tagger
from ringkas.extract.tagger.options import options_for
from ringkas.extract.tagger.ranker import Examples, fit_ranker, sample
from ringkas.extract.tagger.tag_index import TagIndex, index_tags
from ringkas.extract.tags import count_tags, tags_of

_FOLDS = 20
_RANKER_ARTICLES = 1600  # They take most of the time, and more gain nothing in cross-validation.


def fit_tagger(articles: Iterable[Article]) -> Tagger:
    with spooled(articles) as spool:
        indexes = {code: index_tags(tags, code) for code, tags in count_tags(spool).items()}
        tagged = [number for number, article in enumerate(spool) if tags_of(article)]
        memories = _memories((spool[number] for number in tagged), indexes)

        # The ranker sees each article as it will see a new one: with its fold out of memory.
        folds = defaultdict(list)
        for article in map(spool.__getitem__, tagged):
            folds[article.language].append(_seed(article) % _FOLDS)
        without = {
            (code, fold): memory.hiding(np.equal(folds[code], fold))
            for code, memory in memories.items()
            for fold in set(folds[code])
        }
        lessons = np.sort(np.random.default_rng(0).permutation(tagged)[:_RANKER_ARTICLES])
        examples = map_articles(
            partial(_examples, without), map(spool.__getitem__, lessons), "Learning to rank"
        )
        return Tagger(memories, fit_ranker(list(examples)))


def _memories(articles: Iterable[Article], indexes: dict[str, TagIndex]) -> dict[str, Memory]:
    counters = {code: FrequencyCounter() for code in indexes}
    numbers = defaultdict(list)
    with spooled(map_articles(partial(record_of, indexes), articles, "Reading")) as records:
        for number, record in enumerate(records):
            counters[record.language].add(record.terms.keys)
            numbers[record.language].append(number)
        return {
            code: remember(map(records.__getitem__, numbers[code]), tags, counters[code].total())
            for code, tags in indexes.items()
        }


def _seed(article: Article) -> int:
    """From the text, so that copies of an article share a fold and cannot give each other away."""
    return zlib.crc32(f"{article.title}{article.article}".encode(errors="replace"))


def _examples(without: dict[tuple[str, int], Memory], article: Article) -> Examples:
    seed, gold = _seed(article), tags_of(article)
    memory = without[article.language, seed % _FOLDS]
    options = options_for(article, memory)
    numbers = [memory.tags.numbers[form] for form in gold]
    chosen = np.append(
        np.isin(options.tags, numbers),
        np.isin(options.by_form.keys[options.new], memory.tags.form_keys[numbers]),
    )
    return sample(features_of(options, memory), chosen, seed)
