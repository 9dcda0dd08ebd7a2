"""Scores each article, then averages. Any resampling of articles can be averaged the same way."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from statistics import fmean
from typing import Any

from icu4py import icu_version

from ringkas.errors import UserError, unknown_name
from ringkas.metrics.focus_coverage import EmbedTokens, focus_coverage
from ringkas.metrics.keyphrases import CONVENTIONS, Convention, Match, keyphrase_scores, mean_f1
from ringkas.metrics.overlap import rouge
from ringkas.metrics.pairing import Scorable, index_by_id, pairs
from ringkas.text import language_code, normal_form

_FIELDS = ("summary", "title", "keyphrases")
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ArticleScores:
    """One article's scores from 0 to 1. It lacks the keys for which it has no gold value."""

    id: str
    language: str
    values: Mapping[str, float | Match]


def score_articles(
    predictions: Iterable[Scorable],
    references: Iterable[Scorable],
    *,
    convention: str = "lipkey",
    stem_rouge: bool = False,
    embed: EmbedTokens | None = None,
) -> dict[str, float]:
    """Means over articles, from 0 to 100, for the fields that the predictions hold.

    With `embed`, summaries and joined keyphrases also get Focus and Coverage.
    """
    rows = score_each(
        predictions, references, convention=convention, stem_rouge=stem_rouge, embed=embed
    )
    return average(rows, convention)


def score_by_language(
    predictions: Iterable[Scorable],
    references: Iterable[Scorable],
    *,
    convention: str = "lipkey",
    stem_rouge: bool = False,
    embed: EmbedTokens | None = None,
) -> dict[str, dict[str, float]]:
    """`score_articles` for each language in which a reference has something to score."""
    rows = score_each(
        predictions, references, convention=convention, stem_rouge=stem_rouge, embed=embed
    )
    return average_by_language(rows, convention)


def signature(*, convention: str = "lipkey", stem_rouge: bool = False) -> str:
    """Names all that a score depends on. Scores with equal signatures can be compared."""
    _convention(convention)
    parts = {
        "tok": f"icu-{icu_version}",
        "zh-ja": "char",
        "case": "folded",
        "rouge": f"{metadata.version('rouge-score')}-{'stemmed' if stem_rouge else 'unstemmed'}",
        "keyphrases": convention,
        "version": "1",  # Raise it with any change to our tokens, stems or arithmetic.
    }
    return "|".join(f"{name}:{value}" for name, value in parts.items())


def score_each(
    predictions: Iterable[Scorable],
    references: Iterable[Scorable],
    *,
    convention: str = "lipkey",
    stem_rouge: bool = False,
    embed: EmbedTokens | None = None,
    notify: Callable[[str], None] = _logger.warning,
) -> list[ArticleScores]:
    """The scores of each article that has a gold value, in the references' order."""
    rules = _convention(convention)
    by_id = index_by_id(predictions)
    fields = [f for f in _FIELDS if any(getattr(p, f) is not None for p in by_id.values())]
    if not fields:
        raise UserError(
            "There is nothing to score: no prediction has a summary, title or keyphrases. "
            "Give the output of `ringkas predict` or `ringkas extract`."
        )
    rows = []
    to_embed: list[tuple[dict[str, float | Match], str, tuple[str, str]]] = []
    no_gold: Counter[str] = Counter()
    no_prediction: Counter[str] = Counter()
    for prediction, reference in pairs(by_id, references):
        values: dict[str, float | Match] = {}
        for field in fields:
            if not _has_gold(reference, field):
                no_gold[field] += 1
                continue
            no_prediction[field] += getattr(prediction, field) is None
            scores = _score_field(field, prediction, reference, rules, stem_rouge)
            values |= {f"{field}/{name}": value for name, value in scores.items()}
            if embed and field != "title":
                texts = _joined(getattr(reference, field)), _joined(getattr(prediction, field))
                to_embed.append((values, field, texts))
        if values:
            rows.append(ArticleScores(reference.id, language_code(reference.language), values))
    if not rows:
        raise UserError(
            f"There is nothing to score: no reference has {' or '.join(map(repr, fields))}. "
            "Give references that hold what was predicted."
        )
    if embed:
        embedded = focus_coverage([texts for _, _, texts in to_embed], embed)
        for (values, field, _), scores in zip(to_embed, embedded, strict=True):
            values |= {f"{field}/{name}": value for name, value in scores.items()}
    for field, count in no_gold.items():
        notify(f"{count} of {len(by_id)} references have no {field}: left out.")
    for field, count in (+no_prediction).items():
        notify(f"{count} of {len(by_id)} predictions have no {field}: scored 0.")
    return rows


def average(rows: Iterable[ArticleScores], convention: str) -> dict[str, float]:
    """Each key's mean, from 0 to 100, over the articles that have it."""
    rules = _convention(convention)
    columns: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        for key, value in row.values.items():
            columns[key].append(value)
    return {
        key: 100 * (mean_f1(column, rules) if isinstance(column[0], Match) else fmean(column))
        for field in _FIELDS
        for key, column in columns.items()
        if key.startswith(field)
    }


def average_by_language(
    rows: Sequence[ArticleScores], convention: str
) -> dict[str, dict[str, float]]:
    return {
        language: average((row for row in rows if row.language == language), convention)
        for language in sorted({row.language for row in rows})
    }


def score_keys() -> list[str]:
    """Every key that a system can get, found by scoring one that gets them all."""
    rules = CONVENTIONS["lipkey"]
    texts = [f"{field}/rouge{kind}" for field in ("summary", "title") for kind in "12L"]
    phrases = keyphrase_scores(["present", "absent"], [], ["present"], "en", rules)
    embedded = [f"{f}/{name}" for f in ("summary", "keyphrases") for name in ("focus", "coverage")]
    return [*texts, *(f"keyphrases/{name}" for name in phrases), *embedded]


def _convention(name: str) -> Convention:
    if name not in CONVENTIONS:
        raise unknown_name("convention", name, CONVENTIONS)
    return CONVENTIONS[name]


def _has_gold(reference: Scorable, field: str) -> bool:
    return bool(normal_form("".join(getattr(reference, field) or "")))


def _joined(value: str | Sequence[str] | None) -> str:
    return value if isinstance(value, str) else ", ".join(value or ())


def _score_field(
    field: str, prediction: Scorable, reference: Scorable, rules: Convention, stem_rouge: bool
) -> Mapping[str, float | Match]:
    gold, predicted = getattr(reference, field), getattr(prediction, field)
    if field == "keyphrases":
        source = (reference.title or "", reference.article) if reference.article else ()
        return keyphrase_scores(gold, predicted or (), source, reference.language, rules)
    try:
        return rouge(gold, predicted or "", reference.language, stem=stem_rouge)
    except UserError as error:
        raise UserError(f"Id {reference.id[:80]!r}, {field}: {error}") from None
