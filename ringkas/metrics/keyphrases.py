"""Scores one article's keyphrases, from 0 to 1, and finds which of them its text contains."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from ringkas.metrics.rouge_f1 import f1_scores, rouge_tokens
from ringkas.text import normal_form, stem, word_spans


@dataclass(frozen=True)
class Convention:
    """A paper's way of counting keyphrase F1."""

    stemmed: bool
    divide_by_k: bool  # Whether precision divides by k even if fewer phrases were predicted.
    f1_of_means: bool  # Whether precision and recall are averaged over articles first.


CONVENTIONS = {
    "lipkey": Convention(stemmed=False, divide_by_k=False, f1_of_means=False),
    "meng": Convention(stemmed=True, divide_by_k=False, f1_of_means=False),
    "chan": Convention(stemmed=True, divide_by_k=True, f1_of_means=True),
}
_MAKED_CUTS = (5, 10, 15)


@dataclass(frozen=True)
class Match:
    """Precision and recall, kept apart because the convention decides how F1 is averaged."""

    precision: float
    recall: float

    @property
    def f1(self) -> float:
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / total if total else 0.0


def mean_f1(matches: Sequence[Match], convention: Convention) -> float:
    if convention.f1_of_means:
        return Match(fmean(m.precision for m in matches), fmean(m.recall for m in matches)).f1
    return fmean(match.f1 for match in matches)


def keyphrase_scores(
    gold: Sequence[str],
    predicted: Sequence[str],
    source: Sequence[str],
    language: str,
    convention: Convention,
) -> dict[str, float | Match]:
    """Returns every keyphrase score by name. `gold` must not be empty.

    `source` is the texts that the system read. Without any, present and absent scores are left out.
    """
    exact_gold, exact = _distinct_forms(gold), _distinct_forms(predicted)
    wanted = {_match_key(form, language, convention): form for form in exact_gold}
    ranked = {_match_key(form, language, convention): form for form in exact}
    scores: dict[str, float | Match] = {
        f"f1@{name}": _match(list(wanted), list(ranked), k, convention)
        for name, k in {"5": 5, "10": 10, "o": len(wanted), "m": None}.items()
    }
    scores |= {f"em_r@{k}": _match(exact_gold, exact, k, convention).recall for k in _MAKED_CUTS}
    scores |= similarity_scores(exact_gold, exact, _MAKED_CUTS)
    joined = [rouge_tokens(", ".join(forms), language) for forms in (exact_gold, exact)]
    scores |= f1_scores(joined[0], joined[1], ["rouge1"])
    if source:
        scores |= _present_absent_scores(wanted, ranked, source, language, convention)
    return scores


def _presence(parts: Sequence[list[str]]) -> Callable[[list[str]], bool]:
    """Returns a test of whether a phrase's tokens occur contiguously in one of these texts."""
    running_text = "\n".join(f" {' '.join(part)} " for part in parts)
    return lambda phrase: bool(phrase) and f" {' '.join(phrase)} " in running_text


def label_phrases(
    phrases: Sequence[str],
    gold: Sequence[str],
    source: Sequence[str],
    language: str,
    convention: Convention,
) -> list[tuple[bool, bool]]:
    """Returns, for each phrase, whether it is present in `source` and whether it is gold."""
    is_present = _presence([_tokens(text, language, convention) for text in source])
    wanted = {_match_key(normal_form(phrase), language, convention) for phrase in gold}
    present = [is_present(_tokens(phrase, language, convention)) for phrase in phrases]
    keys = [_match_key(normal_form(phrase), language, convention) for phrase in phrases]
    return [(found, key in wanted) for found, key in zip(present, keys, strict=True)]


def phrase_spans(
    text: str, phrases: Sequence[str], language: str, convention: Convention
) -> list[tuple[int, int]]:
    """Returns the character spans at which the phrases occur, in order, with overlaps merged."""
    placed = [
        (token, start, end)
        for start, end in word_spans(text, language)
        for token in _tokens(text[start:end], language, convention)
    ]
    tokens = [token for token, _, _ in placed]
    found = sorted(
        (placed[first][1], placed[first + len(target) - 1][2])
        for target in filter(None, (_tokens(phrase, language, convention) for phrase in phrases))
        for first in range(len(tokens))
        if tokens[first : first + len(target)] == target
    )
    spans: list[tuple[int, int]] = []
    for start, end in found:
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def similarity_scores(
    gold: Sequence[str], predicted: Sequence[str], cuts: Sequence[int]
) -> dict[str, float]:
    """Returns MAKED's string similarities at each k: over all pairs, and for best matches."""
    from rapidfuzz.distance import JaroWinkler, Levenshtein  # The small install lacks it.

    scores: dict[str, float] = {}
    for name, kind in (("lev", Levenshtein), ("jar", JaroWinkler)):
        measure = kind.normalized_similarity
        rows = [[measure(one, other) for other in predicted[: max(cuts)]] or [0.0] for one in gold]
        scores |= {f"{name}@{k}": fmean(fmean(row[:k]) for row in rows) for k in cuts}
        scores |= {f"{name}_best@{k}": fmean(max(row[:k]) for row in rows) for k in cuts}
    return scores


def _present_absent_scores(
    wanted: dict[str, str],
    ranked: dict[str, str],
    source: Sequence[str],
    language: str,
    convention: Convention,
) -> dict[str, float | Match]:
    """Returns the scores of present and of absent phrases, and an extractor's best recall."""
    tokens = partial(_tokens, language=language, convention=convention)
    parts = [tokens(text) for text in source]
    is_present = _presence(parts)
    present = {key for key, form in (ranked | wanted).items() if is_present(tokens(form))}
    scores: dict[str, float | Match] = {}
    for name, side in (("present", True), ("absent", False)):
        gold = [key for key in wanted if (key in present) == side]
        predicted = [key for key in ranked if (key in present) == side]
        if gold:
            scores[f"{name}_f1@5"] = _match(gold, predicted, 5, convention)
            scores[f"{name}_f1@m"] = _match(gold, predicted, None, convention)
            scores[f"{name}_r@10"] = _match(gold, predicted, 10, convention).recall
    scores["ceiling"] = fmean(key in present for key in wanted)
    if gold_words := {token for form in wanted.values() for token in tokens(form)}:
        scores["word_ceiling"] = len(gold_words & set().union(*parts)) / len(gold_words)
    return scores


def _match(gold: list[str], ranked: list[str], k: int | None, convention: Convention) -> Match:
    top = ranked[:k]
    hits = len(set(top).intersection(gold))
    offered = k if k and convention.divide_by_k else len(top)
    return Match(hits / offered if offered else 0.0, hits / len(gold))


def _distinct_forms(phrases: Iterable[str]) -> list[str]:
    forms = map(normal_form, phrases)
    return [form for form in dict.fromkeys(forms) if form]


def _match_key(phrase: str, language: str, convention: Convention) -> str:
    """Returns the key by which a phrase in normal form is matched: itself, or its stems."""
    if not convention.stemmed:
        return phrase
    # Punctuation is kept, or "C++" would match "C#".
    pieces, position = [], 0
    for start, end in word_spans(phrase, language):
        pieces += [phrase[position:start], stem(phrase[start:end], language)]
        position = end
    return "".join(pieces) + phrase[position:]


def _tokens(text: str, language: str, convention: Convention) -> list[str]:
    return rouge_tokens(text, language, stem=convention.stemmed)
