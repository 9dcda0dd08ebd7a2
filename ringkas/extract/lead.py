"""Lead: the article's opening. Fitted, it has the length that scores best for each field."""

import logging
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import regex

from ringkas.corpus import Article
from ringkas.corpus.leaks import without_leaks
from ringkas.errors import UserError
from ringkas.extract.fitted import Fitted
from ringkas.extract.pipeline import Extractor, Method
from ringkas.extract.summaries import Overlap, lead
from ringkas.metrics import rouge_tokens
from ringkas.spec.decoding import UNSPACED
from ringkas.text import sentence_spans

FITTED_LEAD = "fitted Lead"  # Its name in tables.
LEAD_FIELDS = ("summary", "title")
SAMPLE_SIZE = 1000  # For each field and language.
_NOT_GIVEN = sys.maxsize
_MOST_SENTENCES = 6
_WORD_COUNTS = (*range(2, 20), *range(20, 60, 5), *range(60, 120, 10), *range(120, 301, 20))
_MOST_CHARACTERS = 4000  # Fitting looks no further into a body.
_WORD = regex.compile(rf"{UNSPACED.pattern}|[\S--{UNSPACED.pattern}]+", regex.VERSION1)
_logger = logging.getLogger(__name__)


class _Opening(NamedTuple):
    length: int
    unit: str

    def of(self, article: Article) -> str:
        if self.unit == "sentence":
            return lead(article, self.length)
        end = max(_word_ends(article.article, self.length), default=0)
        return " ".join(article.article[:end].split())

    def __str__(self) -> str:
        return f"{self.length} {self.unit}{'s' * (self.length > 1)}"


# The first wins a tie.
_OPENINGS = (
    *(_Opening(length, "sentence") for length in range(1, _MOST_SENTENCES + 1)),
    *(_Opening(length, "word") for length in _WORD_COUNTS),
)


@dataclass(frozen=True, kw_only=True)
class Lead(Method):
    top: int = _NOT_GIVEN
    fit: Iterable[Article] | None = None
    lead_fields: Sequence[str] = LEAD_FIELDS  # Those to fit and write.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fit is not None and self.top != _NOT_GIVEN:
            raise UserError("With --fit, lead chooses its own length. Leave --top out.")

    def extractor(self) -> Extractor:
        if self.fit is None:
            return _first_sentences
        # A title is an answer here, and is never read as input.
        articles = replace(self, use_title=True).training_articles(self.fit, "--fit")
        by_language: dict[str, dict[str, _Opening]] = defaultdict(dict)
        sizes: Counter[str] = Counter()
        for (language, field), sample in _samples(articles, self.lead_fields).items():
            opening = _best_opening(self.without_leaks(sample), field)
            _logger.info("The %s in %r takes %s for a %s.", FITTED_LEAD, language, opening, field)
            by_language[language][field] = opening
            sizes[language] = max(sizes[language], len(sample))
        if not by_language:
            raise UserError(
                f"No training article has a {' or '.join(self.lead_fields)} to fit lead on. Give "
                "--fit articles that do, or leave it out."
            )
        # A language that lacks a field takes it from the largest that has it.
        spare: dict[str, _Opening] = {}
        for language, _ in sizes.most_common():
            spare = by_language[language] | spare
        return _Openings.of({code: spare | own for code, own in by_language.items()}, sizes)

    def without_leaks(
        self, articles: Iterable[Article], source: str = "the training articles"
    ) -> Iterable[Article]:
        if self.fit is None or self.keep_leaks:
            return super().without_leaks(articles, source)
        return without_leaks(articles, source)  # A headline in the body would give the title away.


class _Openings(Fitted[Mapping[str, _Opening]]):
    def __call__(self, article: Article, top: int) -> dict[str, str]:
        return {field: x.of(article) for field, x in self.for_language(article.language).items()}


def _first_sentences(article: Article, top: int) -> str:
    return lead(article, 1 if top == _NOT_GIVEN else top)


def _samples(
    articles: Iterable[Article], fields: Sequence[str]
) -> dict[tuple[str, str], list[Article]]:
    """Returns a uniform sample of the articles, by language and by a field that they have."""
    samples: dict[tuple[str, str], list[Article]] = defaultdict(list)
    seen: Counter[tuple[str, str]] = Counter()
    draws = random.Random(0)
    for article in articles:
        for field in filter(article.get, fields):
            key = article.language, field
            seen[key] += 1
            if seen[key] <= SAMPLE_SIZE:
                samples[key].append(article)
            elif (place := draws.randrange(seen[key])) < SAMPLE_SIZE:
                samples[key][place] = article
    return samples


def _best_opening(articles: Iterable[Article], field: str) -> _Opening:
    totals = np.sum([list(_rouge1_of_openings(article, field)) for article in articles], axis=0)
    return _OPENINGS[int(totals.argmax())]


def _rouge1_of_openings(article: Article, field: str) -> Iterator[float]:
    """Yields the score of each of `_OPENINGS`, from one pass over the text."""
    text, language = article.article[:_MOST_CHARACTERS], article.language
    ends = {
        "sentence": [0, *(end for _, end in sentence_spans(text, language))],
        "word": [0, *_word_ends(text, max(_WORD_COUNTS))],
    }
    cuts = [ends[unit][min(length, len(ends[unit]) - 1)] for length, unit in _OPENINGS]
    overlap = Overlap(Counter(rouge_tokens(article.get(field), language)))
    scores, start = {}, 0
    for end in sorted(set(cuts)):
        overlap.add(Counter(rouge_tokens(text[start:end], language)))
        scores[end], start = float(overlap.f1(0, 0)), end
    return (scores[end] for end in cuts)


def _word_ends(text: str, most: int) -> list[int]:
    return [word.end() for word in islice(_WORD.finditer(text), most)]
