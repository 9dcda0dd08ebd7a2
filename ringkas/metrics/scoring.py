"""Pairs predictions with references by id, scores each article, and averages the scores."""

import dataclasses
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from statistics import fmean
from typing import Any, TypedDict, Unpack

from icu4py import icu_version

from ringkas.corpus import TARGET_FIELDS, Article
from ringkas.corpus.article import OUR_FIELDS, PHRASES, REFERENCES, TEXT, Fields, fields_of
from ringkas.errors import UserError, unknown_name
from ringkas.metrics.focus_coverage import EmbedTokens, focus_coverage
from ringkas.metrics.keyphrases import CONVENTIONS, Convention, Match, keyphrase_scores, mean_f1
from ringkas.metrics.lengths import Lengths, length
from ringkas.metrics.plain_output import plain_prediction, plain_reference
from ringkas.metrics.rouge_f1 import TOKENISERS, rouge
from ringkas.text import language_code, normal_form

_logger = logging.getLogger(__name__)
_EMBEDDED = ("summary", "keyphrases")  # The fields that get Focus and Coverage.


@dataclasses.dataclass(frozen=True)
class ArticleScores:
    """One article's scores from 0 to 1. It lacks the keys for which it has no gold value."""

    id: str
    language: str
    values: Mapping[str, float | Match]
    run: int = 0  # Which of a system's seeds wrote the prediction, counted from 0.
    lengths: Lengths = dataclasses.field(default_factory=dict)


class ScoreOptions(TypedDict, total=False):
    stem_rouge: bool
    rouge_tokeniser: str
    embed: EmbedTokens | None  # Adds Focus and Coverage for summaries and joined keyphrases.
    use_title: bool  # False if the system read no title, which then makes no keyphrase present.


def score_articles(
    predictions: Iterable[Article],
    references: Iterable[Article],
    *,
    convention: str = "lipkey",
    **options: Unpack[ScoreOptions],
) -> dict[str, float]:
    """Returns mean scores, from 0 to 100, for the fields that the predictions hold."""
    rows = score_each(predictions, references, convention=convention, **options)
    return average(rows, convention)


def score_by_language(
    predictions: Iterable[Article],
    references: Iterable[Article],
    *,
    convention: str = "lipkey",
    **options: Unpack[ScoreOptions],
) -> dict[str, dict[str, float]]:
    """Returns what `score_articles` does, separately for each language of the references."""
    rows = score_each(predictions, references, convention=convention, **options)
    return average_by_language(rows, convention)


def signature(
    *,
    convention: str = "lipkey",
    stem_rouge: bool = False,
    rouge_tokeniser: str = "ringkas",
    use_title: bool = True,
) -> str:
    """Returns the settings that scores depend on, as in sacreBLEU. Compare only equal ones."""
    _get_convention(convention)
    parts = [f"tok:icu-{icu_version}", "zh-ja:char", "case:folded"]
    stemming = "stemmed" if stem_rouge else "unstemmed"
    parts.append(f"rouge:{metadata.version('rouge-score')}-{stemming}")
    if rouge_tokeniser != "ringkas":
        parts.append(f"rouge-tok:{rouge_tokeniser}")
    parts.append(f"keyphrases:{convention}")
    if not use_title:
        parts.append("present:body")
    parts.append("version:2")  # Raise it with any change to our tokens, stems or arithmetic.
    return "|".join(parts)


def score_each(
    predictions: Iterable[Article],
    references: Iterable[Article],
    *,
    convention: str = "lipkey",
    stem_rouge: bool = False,
    embed: EmbedTokens | None = None,
    rouge_tokeniser: str = "ringkas",
    use_title: bool = True,
    notify: Callable[[str], None] = _logger.warning,
) -> list[ArticleScores]:
    """Returns the scores of each article that has a gold value, in the references' order."""
    rules = _get_convention(convention)
    if rouge_tokeniser not in TOKENISERS:
        raise unknown_name("ROUGE tokeniser", rouge_tokeniser, TOKENISERS)
    options = {"stem": stem_rouge, "tokeniser": rouge_tokeniser}
    predictions = list(predictions)
    if not (fields := fields_of(predictions)):
        raise UserError(
            "There is nothing to score: no prediction has a summary, title or keyphrases. "
            "Give the output of `ringkas predict` or `ringkas extract`, and name a field of "
            "your own with --field."
        )
    rows = []
    to_embed: list[tuple[dict[str, Any], str, tuple[str, str]]] = []
    no_gold: Counter[str] = Counter()
    no_prediction: Counter[str] = Counter()
    laid_out = cut_up = several = 0
    for written, given in pair_by_id(predictions, references):
        reference = plain_reference(given)
        prediction = plain_prediction(written, reference)
        laid_out += (prediction, reference) != (written, given)
        values: dict[str, Any] = {}
        language, lengths = language_code(reference.language), {}
        several += any(len(_gold_values(reference, field)) > 1 for field in fields)
        for field, kind in fields.items():
            if not (golds := _gold_values(reference, field)):
                no_gold[field] += 1
                continue
            no_prediction[field] += prediction.get(field) is None
            scores = _score_field(field, prediction, reference, rules, options, use_title)
            if rouge_tokeniser == "rouge-score" and kind == TEXT:
                cut_up += any(c.isalpha() and not c.isascii() for c in "".join(golds))
            values |= {f"{field}/{name}": value for name, value in scores.items()}
            lengths[field] = length(prediction.get(field), language), length(golds[0], language)
            if embed and field in _EMBEDDED:
                predicted = _joined(prediction.get(field))
                to_embed += ((values, field, (_joined(gold), predicted)) for gold in golds)
        if values:
            rows.append(ArticleScores(reference.id, language, values, lengths=lengths))
    if not rows:
        raise UserError(
            f"There is nothing to score: no reference has {' or '.join(map(repr, fields))}. "
            "Give references that hold what was predicted."
        )
    if embed:
        embedded = focus_coverage([texts for _, _, texts in to_embed], embed)
        for (values, field, _), scores in zip(to_embed, embedded, strict=True):
            for name, value in scores.items():  # The best reference counts, as in BERTScore.
                values[f"{field}/{name}"] = max(value, values.get(f"{field}/{name}", value))
    total = len(predictions)
    for field, count in no_gold.items():
        notify(f"{count} of {total} references have no {field}: left out.")
    for field, count in (+no_prediction).items():
        notify(f"{count} of {total} predictions have no {field}: scored 0.")
    if several:
        notify(f"{several} of {total} articles have several references: the best one counts.")
    if laid_out:
        notify(
            f"In {laid_out} of {total} articles, layout such as <t>, a label or a list's "
            "numbers is not scored."
        )
    if cut_up:
        notify(
            f"rouge-score's tokeniser drops the letters beyond a-z in {cut_up} of the references."
        )
    return rows


def average(rows: Iterable[ArticleScores], convention: str) -> dict[str, float]:
    """Returns each score's mean, from 0 to 100, over the articles that have it."""
    rules = _get_convention(convention)
    columns: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        for key, value in row.values.items():
            columns[key].append(value)
    fields = dict.fromkeys([*TARGET_FIELDS, *sorted(map(scored_field, columns))])
    return {
        key: 100 * (mean_f1(column, rules) if isinstance(column[0], Match) else fmean(column))
        for field in fields
        for key, column in columns.items()
        if scored_field(key) == field
    }


def average_by_language(
    rows: Sequence[ArticleScores], convention: str
) -> dict[str, dict[str, float]]:
    return {
        language: average((row for row in rows if row.language == language), convention)
        for language in sorted({row.language for row in rows})
    }


def score_keys(own: Fields | None = None) -> list[str]:
    """Returns the name of every score that a system can get, with these fields of one's own."""
    phrases = keyphrase_scores(["present", "absent"], [], ["present"], "en", CONVENTIONS["lipkey"])
    names = {TEXT: ["rouge1", "rouge2", "rougeL"], PHRASES: list(phrases)}
    fields = {**OUR_FIELDS, **(own or {})}
    plain = [f"{field}/{name}" for field, kind in fields.items() for name in names[kind]]
    embedded = [f"{field}/{name}" for field in _EMBEDDED for name in ("focus", "coverage")]
    return [*plain, "summary/rougeLsum", *embedded]


def scored_field(key: str) -> str:
    """Returns the field of a score: `title` for `title/rouge1`."""
    return key.partition("/")[0]


def source_texts(reference: Article, use_title: bool) -> tuple[str, ...]:
    """Returns the texts in which a keyphrase counts as present: none, if there is no body."""
    if not reference.article:
        return ()
    return (reference.title or "", reference.article) if use_title else (reference.article,)


def _get_convention(name: str) -> Convention:
    if name not in CONVENTIONS:
        raise unknown_name("convention", name, CONVENTIONS)
    return CONVENTIONS[name]


def _gold_values(reference: Article, field: str) -> list[Any]:
    """Returns a field's value and any further references, without blank ones."""
    values = reference.get(field), *(reference.get(field + REFERENCES) or ())
    return [value for value in values if normal_form("".join(value or ""))]


def _joined(value: str | Sequence[str] | None) -> str:
    return value if isinstance(value, str) else ", ".join(value or ())


def _score_field(
    field: str,
    prediction: Article,
    reference: Article,
    rules: Convention,
    options: Mapping[str, Any],
    use_title: bool,
) -> Mapping[str, float | Match]:
    golds, predicted = _gold_values(reference, field), prediction.get(field)
    language, lsum = reference.language, field == "summary"
    if not isinstance(golds[0], str):
        source = source_texts(reference, use_title)
        return keyphrase_scores(golds[0], predicted or (), source, language, rules)
    try:
        each = [rouge(gold, predicted or "", language, lsum=lsum, **options) for gold in golds]
    except UserError as error:
        raise UserError(f"Id {reference.id[:80]!r}, {field}: {error}") from None
    # As in rouge-score's `score_multi`, each kind of ROUGE takes its own best reference.
    return {kind: max(scores[kind] for scores in each) for kind in each[0]}


def unique_ids(articles: Iterable[Article], side: str) -> Iterator[Article]:
    """Yields the articles, and refuses an id that comes twice. `side` names them in the message."""
    seen = set()
    for article in articles:
        if article.id in seen:
            twice = f"id {article.id[:80]!r}"
            raise UserError(f"The {side} hold {twice} twice. Give each article its own id.")
        seen.add(article.id)
        yield article


def with_references(
    articles: Iterable[Article], others: Iterable[Article], source: str
) -> Iterator[Article]:
    """Yields the articles with the texts of `others` as further references, and their phrases."""
    by_id = {each.id: each for each in unique_ids(others, f"references of {source}")}
    for article in articles:
        if other := by_id.pop(article.id, None):
            added: dict[str, Any] = {}
            for field, kind in fields_of([other]).items():
                values = [*_gold_values(article, field), *_gold_values(other, field)]
                if kind == PHRASES:
                    added[field] = tuple(phrase for value in values for phrase in value)
                elif values:
                    added[field], added[field + REFERENCES] = values[0], tuple(values[1:])
            article = article.with_values(added)
        yield article
    if by_id:
        raise UserError(
            f"The first --references has no article for {_some(list(by_id), 'references')}, in "
            f"{source}. Further files add references to its articles, by id."
        )


def pair_by_id(
    written: Iterable[Article], references: Iterable[Article]
) -> Iterable[tuple[Article, Article]]:
    """Yields (prediction, reference). References are streamed, as they hold the long texts."""
    predictions = {each.id: each for each in unique_ids(written, "predictions")}
    seen, missing = set(), []
    for reference in unique_ids(references, "references"):
        seen.add(reference.id)
        if reference.id in predictions:
            yield predictions[reference.id], reference
        else:
            missing.append(reference.id)
    unknown = [id for id in predictions if id not in seen]
    faults = ""
    if unknown:
        faults += f"There is no reference for {_some(unknown, 'predictions')}. "
    if missing:
        faults += f"There is no prediction for {_some(missing, 'references')}. "
    if faults:
        raise UserError(f"{faults}Both must hold the same ids.")


def _some(ids: Sequence[str], side: str) -> str:
    """Returns words such as "2 of the references: ids 'a', 'b'"."""
    noun = "id" if len(ids) == 1 else "ids"
    shown = ", ".join(repr(id[:80]) for id in ids[:3])
    more = ", ..." if len(ids) > 3 else ""
    return f"{len(ids):,} of the {side}: {noun} {shown}{more}"
