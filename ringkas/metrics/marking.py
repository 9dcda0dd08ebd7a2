"""What a reader is shown of a keyphrase's scores: whether it is present, where, and if right."""

from collections.abc import Sequence

from ringkas.metrics.keyphrases import Convention, match_key, presence
from ringkas.metrics.overlap import rouge_tokens
from ringkas.text import normal_form, word_spans


def judge(
    phrases: Sequence[str],
    gold: Sequence[str],
    source: Sequence[str],
    language: str,
    convention: Convention,
) -> list[tuple[bool, bool]]:
    """For each phrase, whether it is present in `source`, and whether it matches a gold one."""
    is_present = presence([_tokens(text, language, convention) for text in source])
    wanted = {match_key(normal_form(phrase), language, convention) for phrase in gold}
    return [
        (
            is_present(_tokens(phrase, language, convention)),
            match_key(normal_form(phrase), language, convention) in wanted,
        )
        for phrase in phrases
    ]


def mentions(
    text: str, phrases: Sequence[str], language: str, convention: Convention
) -> list[tuple[int, int]]:
    """The start and end of each run of words that spells a phrase, in order and without overlap."""
    placed = [
        (token, start, end)
        for start, end in word_spans(text, language)
        for token in _tokens(text[start:end], language, convention)
    ]
    tokens = [token for token, _, _ in placed]
    found = sorted(
        (placed[first][1], placed[first + len(wanted) - 1][2])
        for wanted in filter(None, (_tokens(phrase, language, convention) for phrase in phrases))
        for first in range(len(tokens))
        if tokens[first : first + len(wanted)] == wanted
    )
    spans: list[tuple[int, int]] = []
    for start, end in found:
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def _tokens(text: str, language: str, convention: Convention) -> list[str]:
    return rouge_tokens(text, language, stem=convention.stemmed)
