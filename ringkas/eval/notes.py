"""A prediction's `notes`: plain sentences on what a model could not read or write."""

import bisect
import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from ringkas.corpus import Article
from ringkas.eval.drafts import Draft
from ringkas.spec.decoding import Decoding
from ringkas.text import word_spans, words
from ringkas.text.languages import language_name
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.scripts import lacking_scripts, script_shares

_FEWEST_WORDS = 3
_SAMPLED_CHARACTERS = 2000
_MOST_UNREADABLE, _STRAY_LETTERS = 0.5, 0.05  # Shares of the letters.


def refusal(article: Article, vocabulary: Vocabulary, scripts: Collection[str]) -> str | None:
    """Returns why a model could only invent an answer, if so. It was trained on `scripts`."""
    sample = article.article.strip()[:_SAMPLED_CHARACTERS]
    if not sample:
        return "The article has no text, so nothing was written."
    shares = script_shares(Counter(sample))
    if not shares or len(words(sample, article.language)) < _FEWEST_WORDS:
        return "The article has too few words, so nothing was written."
    untrained = [x for x, share in shares.items() if x not in scripts and share > _STRAY_LETTERS]
    lacking = lacking_scripts(vocabulary, untrained)
    if sum(shares[script] for script in lacking) <= _MOST_UNREADABLE:
        return None
    # With no record of its scripts, a model that spells one in bytes may have been trained on it.
    if not scripts and vocabulary.unknown_id not in vocabulary.encode(sample):
        return None
    return f"The model cannot read the {lacking[0]} script, so nothing was written."


def other_language(article: Article, languages: Sequence[str]) -> str | None:
    if not languages or article.language in languages:
        return None
    return (
        f"The article's language, {language_name(article.language)}, is not among those that the "
        f"model was trained on: {', '.join(map(language_name, languages))}."
    )


def partly_read(article: Article, encode: Callable[[Article], list[int]]) -> str | None:
    """Returns how much of the body the model reads, if not all. `encode` makes its source."""
    ends = [end for _, end in word_spans(article.article, article.language)]
    source = encode(article)

    def fills_source(end: int) -> bool:
        return encode(dataclasses.replace(article, article=article.article[:end])) == source

    # A token seldom holds more than two words, even in Chinese.
    read = 1 + bisect.bisect_left(ends, True, hi=min(len(ends), 3 * len(source)), key=fills_source)
    if read >= len(ends):
        return None
    return f"Only the first {read:,} of the article's {len(ends):,} words were read."


def ending(field: str, draft: Draft, how: Decoding) -> str | None:
    """Returns why a field is empty or was ended early, if it is."""
    subject = f"The {field}" if isinstance(draft.text, str) else f"The list of {field}"
    if draft.loops:
        reason = "the model began to repeat itself"
    elif draft.too_long:
        reason = "it reached its limit" if draft.text else "nothing fits its limit"
    elif draft.ran_out and not draft.repeats:  # A list that went round in circles lost nothing.
        reason = "it reached the greatest length that the model writes"
    elif draft.text:
        return None
    else:
        reason = "nothing fits its limit" if how.is_limited else "the model wrote nothing"
    if draft.text:
        return f"{subject} was ended early, as {reason}."
    if draft.ran_out and not (draft.loops or draft.too_long):
        reason = "the model reached its greatest length before any part was whole"
    return f"{subject} is empty, as {reason}."
