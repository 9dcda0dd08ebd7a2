"""Computes ROUGE with rouge-score, on our tokens: its own tokeniser keeps only `a-z0-9`."""

import re
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from ringkas.errors import UserError
from ringkas.text import language_code, normal_form, sentences, words
from ringkas.text import stem as stem_of

_BY_CHARACTER = ("zh", "ja")
_ASCII_RUN = re.compile("[a-z0-9]+")
_MAX_TOKEN_PAIRS = 25_000_000  # ROUGE-L fills a table with a cell for each.


def rouge_tokens(text: str, language: str, *, stem: bool = False) -> list[str]:
    """Returns the words in normal form; for Chinese and Japanese, single letters and digits."""
    form = normal_form(text)
    if language_code(language) in _BY_CHARACTER:
        return list(filter(str.isalnum, form))
    tokens: list[str] = []
    for word in words(form, language):
        # Cutting "don't" and "3.5" as rouge-score does keeps English scores comparable.
        tokens += _ASCII_RUN.findall(word) if word.isascii() and not word.isalnum() else [word]
    return [stem_of(token, language) for token in tokens] if stem else tokens


def _library_tokens(text: str, language: str, *, stem: bool = False) -> list[str]:
    """Returns rouge-score's own tokens, with which most published scores were computed."""
    from rouge_score.tokenizers import DefaultTokenizer

    return DefaultTokenizer(stem).tokenize(text)


TOKENISERS = {"ringkas": rouge_tokens, "rouge-score": _library_tokens}


def rouge(
    reference: str,
    prediction: str,
    language: str,
    *,
    stem: bool = False,
    tokeniser: str = "ringkas",
    lsum: bool = False,
) -> dict[str, float]:
    """Returns the F1 of `rouge1`, `rouge2`, `rougeL` and, if asked, `rougeLsum`, from 0 to 1."""

    def tokens(text: str) -> list[str]:
        return TOKENISERS[tokeniser](text, language, stem=stem)

    gold, predicted = tokens(reference), tokens(prediction)
    if len(gold) * len(predicted) > _MAX_TOKEN_PAIRS:
        raise UserError(
            f"Texts of {len(gold):,} and {len(predicted):,} tokens are too long for ROUGE-L: the "
            f"product of the lengths may be {_MAX_TOKEN_PAIRS:,} at most. Score shorter texts."
        )
    scores = f1_scores(gold, predicted, ("rouge1", "rouge2", "rougeL"))
    if lsum:
        gold_lines = _sentence_lines(reference, language)
        predicted_lines = _sentence_lines(prediction, language)
        scores["rougeLsum"] = scores["rougeL"]
        if "\n" in gold_lines + predicted_lines:
            scores |= f1_scores(gold_lines, predicted_lines, ["rougeLsum"], tokens)
    return scores


def _sentence_lines(text: str, language: str) -> str:
    """Puts each sentence on a line, as rouge-score wants. A text's own line breaks come first."""
    return text if "\n" in text.strip() else "\n".join(sentences(text, language))


def f1_scores(
    gold: Any, predicted: Any, kinds: Sequence[str], tokenise: Callable[[Any], list[str]] = list
) -> dict[str, float]:
    """Returns rouge-score's F1 of each kind, for two lists of tokens or two texts to `tokenise`."""
    from rouge_score.rouge_scorer import RougeScorer  # It loads nltk, which takes a second.

    scores = RougeScorer(kinds, tokenizer=SimpleNamespace(tokenize=tokenise)).score(gold, predicted)
    return {kind: float(score.fmeasure) for kind, score in scores.items()}
