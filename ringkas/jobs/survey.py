"""Fits a new run's vocabulary and target length to the articles that it trains on."""

import dataclasses
import functools
import logging
import math
from collections import Counter
from collections.abc import Iterator, Set
from typing import NamedTuple

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.jobs.data import Data
from ringkas.progress import progress
from ringkas.spec.model import DEFAULT_LENGTHS
from ringkas.tasks.catalogue import TaskSpec
from ringkas.tasks.structured import encode_field, has_field
from ringkas.text import LANGUAGES, words
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.extension import Extension, extend
from ringkas.vocabulary.scripts import lacking_scripts, script_shares

_logger = logging.getLogger(__name__)
_SAMPLED_CHARACTERS = 1000  # Of each body: enough to tell its script.
_SAMPLED_ARTICLES = 200  # Of each language: enough to tell its commonest words.
_MOST_UNREADABLE = 0.2  # Of the letters. Less may be quotations, or one language among many.
_TRAINED_SCRIPT = 0.01  # With this share of the letters, a script counts as trained on.
_WHOLE_TARGETS = 0.99  # The rest may be outliers, such as a body in the summary's column.
_LENGTH_MULTIPLE, _LONGEST_FITTED = 16, 512
_MEASURED_TARGETS = 20_000
_ADDED_TOKENS = 3  # An opening token, the marker and the end token.


class _Target(NamedTuple):
    field: str
    value: str | tuple[str, ...]

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.value,) if isinstance(self.value, str) else self.value


@dataclasses.dataclass
class Survey:
    """What one pass over a job's training articles found. It is empty for a user's own tasks."""

    data: Data
    languages: Counter[str] = dataclasses.field(default_factory=Counter)  # Articles in each.
    # By language, of the first bodies' openings.
    words: dict[str, Counter[str]] = dataclasses.field(default_factory=dict)
    characters: Counter[str] = dataclasses.field(default_factory=Counter)
    targets: list[_Target] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, data: Data) -> "Survey":
        survey = cls(data)
        for article, fields, is_read in _training_articles(data):
            if is_read:
                survey._read(article)
            for field in sorted(fields):
                survey.targets.append(target := _Target(field, article.get(field)))
                survey.characters.update("".join(target.texts))
        return survey

    def _read(self, article: Article) -> None:
        opening = article.article[:_SAMPLED_CHARACTERS]
        self.characters.update(opening)
        self.languages[article.language] += 1
        if self.languages[article.language] <= _SAMPLED_ARTICLES:
            counts = self.words.setdefault(article.language, Counter())
            counts.update(word for word in words(opening, article.language) if not word.isdigit())

    @property
    def scripts(self) -> list[str]:
        shares = script_shares(self.characters)
        return [script for script, share in shares.items() if share >= _TRAINED_SCRIPT]

    def extension(self, vocabulary: Vocabulary, allow_unknown_script: bool) -> Extension:
        """Returns the vocabulary with the pieces that the targets need."""
        lacking = lacking_scripts(vocabulary, self.scripts)
        shares = script_shares(self.characters)
        share = sum(shares[script] for script in lacking)
        if share > _MOST_UNREADABLE and not allow_unknown_script:
            raise UserError(
                f"{share:.0%} of the train split's letters are {', '.join(lacking)}, which this "
                "model has almost no pieces for, so it would learn to write nonsense. Start from "
                "models/xlm_roberta_base.gin, models/mt5_small.gin or models/mt5_base.gin, which "
                "know many scripts. To train this one anyway, set ALLOW_UNKNOWN_SCRIPT=True."
            )
        extension = extend(
            vocabulary,
            texts=[text for target in self.targets for text in target.texts],
            sources=(article.article for article, _, _ in _training_articles(self.data)),
            # The bodies must be readable too.
            letters="".join(sorted(self.characters)) if lacking else "",
        )
        if extension.related:
            count = f"{len(extension.related):,}"
            _logger.info("Pieces added to spell the targets as they are written: %s.", count)
        return extension

    def target_length(self, vocabulary: Vocabulary, longest: int | None) -> int:
        """Returns a length that holds nearly all of each field's targets. `longest` caps it."""
        needed = 0
        for field in {target.field for target in self.targets}:
            values = [target.value for target in self.targets if target.field == field]
            sample = values[:: len(values) // _MEASURED_TARGETS + 1]
            sizes = sorted(len(encode_field(value, vocabulary)) for value in sample)
            needed = max(needed, sizes[math.ceil(_WHOLE_TARGETS * len(sizes)) - 1] + _ADDED_TOKENS)
        if needed <= DEFAULT_LENGTHS["targets"]:
            return DEFAULT_LENGTHS["targets"]
        rounded = math.ceil(needed / _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE
        length = min(rounded, _LONGEST_FITTED, longest or rounded)
        _logger.info("The targets are long, so they may have up to %d tokens.", length)
        return length


def _training_articles(data: Data) -> Iterator[tuple[Article, Set[str], bool]]:
    """Yields each article that our tasks use, the fields that they write, and if they read it."""
    corpora = data.open_corpora()

    @functools.cache
    def specs(corpus: str, language: str) -> list[TaskSpec]:
        return [x for x in data.trained_specs({*LANGUAGES, language}) if x.corpus == corpus]

    for name in data.used_corpora():
        articles = corpora.training_articles(name)
        for article in progress(articles, "reading", unit=" articles", delay=3):
            fields: set[str] = set()
            is_read = False
            for spec in specs(name, article.language):
                is_read |= spec.languages[:1] in ((), (article.language,))
                if spec.languages[-1:] in ((), (article.language,)):
                    fields.update(field for field in spec.targets if has_field(article, field))
            if fields or is_read:
                yield article, fields, is_read
