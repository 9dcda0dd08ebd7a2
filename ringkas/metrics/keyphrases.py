"""One article's keyphrase scores, from 0 to 1, under a named convention."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from ringkas.metrics.overlap import rouge_tokens, token_rouge
from ringkas.metrics.similarity import similarity_scores
from ringkas.text import normal_form, stem, word_spans


@dataclass(frozen=True)
class Convention:
    """The choices on which papers' F1 differs."""

    stemmed: bool
    divide_by_k: bool  # Whether a list shorter than k counts as filled up with wrong phrases.
    f1_of_means: bool  # Whether precision and recall are averaged over articles first.


CONVENTIONS = {
    "lipkey": Convention(stemmed=False, divide_by_k=False, f1_of_means=False),
    "meng": Convention(stemmed=True, divide_by_k=False, f1_of_means=False),
    "chan": Convention(stemmed=True, divide_by_k=True, f1_of_means=True),
}
_MAKED_CUTS = (5, 10, 15)


@dataclass(frozen=True)
class Match:
    """An F1 kept as its two parts, since the convention decides how they are averaged."""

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
    """`gold` is not empty. `source` holds the texts in which a phrase can be present, if known."""
    exact_gold, exact = _distinct(map(normal_form, gold)), _distinct(map(normal_form, predicted))
    wanted, ranked = (_keyed(forms, language, convention) for forms in (exact_gold, exact))
    scores: dict[str, float | Match] = {
        f"f1@{name}": _match(list(wanted), list(ranked), k, convention)
        for name, k in {"5": 5, "10": 10, "o": len(wanted), "m": None}.items()
    }
    scores |= {f"em_r@{k}": _match(exact_gold, exact, k, convention).recall for k in _MAKED_CUTS}
    scores |= similarity_scores(exact_gold, exact, _MAKED_CUTS)
    joined = [rouge_tokens(", ".join(forms), language) for forms in (exact_gold, exact)]
    scores |= token_rouge(joined[0], joined[1], ["rouge1"])
    if source:
        scores |= _by_presence(wanted, ranked, source, language, convention)
    return scores


def presence(parts: Sequence[list[str]]) -> Callable[[list[str]], bool]:
    """Tells whether a phrase's tokens stand in a row in one of these texts' tokens."""
    running_text = "\n".join(f" {' '.join(part)} " for part in parts)
    return lambda phrase: bool(phrase) and f" {' '.join(phrase)} " in running_text


def match_key(form: str, language: str, convention: Convention) -> str:
    """Two phrases in normal form match if this is equal."""
    return _stemmed(form, language) if convention.stemmed else form


def _by_presence(
    wanted: dict[str, str],
    ranked: dict[str, str],
    source: Sequence[str],
    language: str,
    convention: Convention,
) -> dict[str, float | Match]:
    def tokens(text: str) -> list[str]:
        return rouge_tokens(text, language, stem=convention.stemmed)

    parts = [tokens(text) for text in source]
    is_present = presence(parts)
    present = {key for key, form in (ranked | wanted).items() if is_present(tokens(form))}
    scores: dict[str, float | Match] = {}
    for name, side in (("present", True), ("absent", False)):
        gold, predicted = ([k for k in keys if (k in present) == side] for keys in (wanted, ranked))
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


def _distinct(forms: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, forms)))


def _keyed(forms: list[str], language: str, convention: Convention) -> dict[str, str]:
    """From the key by which phrases match to a phrase that has it, in order of rank."""
    return {match_key(form, language, convention): form for form in forms}


def _stemmed(phrase: str, language: str) -> str:
    """Punctuation stays, or "C++" would match "C#"."""
    pieces, position = [], 0
    for start, end in word_spans(phrase, language):
        pieces += [phrase[position:start], stem(phrase[start:end], language)]
        position = end
    return "".join(pieces) + phrase[position:]
