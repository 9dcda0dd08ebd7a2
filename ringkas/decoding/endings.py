"""Ends a text that ran out of tokens after its last whole sentence or word."""

import regex

from ringkas.text import normal_form, sentence_spans, stop_words, word_spans

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_OPEN_END = regex.compile(r"(?r)[\s,;:，、；：،\p{Pd}\p{Ps}/&]*$")
_MAYBE_DECIMAL = regex.compile(r"\d\.$")
_LONGEST_FUNCTION_WORD = 4


def whole_sentences(text: str, language: str) -> str:
    """Returns the text without its last sentence, unless that is surely whole."""
    # With a name after it, the splitter can tell a full stop from an abbreviation's.
    followed = f"{text} {'name' if text.islower() else 'Name'}"
    longest = len(text) - bool(_MAYBE_DECIMAL.search(text))
    ends = (end for _, end in sentence_spans(followed, language))
    return text[: max((end for end in ends if end <= longest), default=0)]


def whole_words(text: str, language: str) -> str:
    """Returns the text without its last word, which may be a stump, and what led up to that."""
    kept = _without_last_word(text, language)
    while spans := word_spans(kept, language):
        start, end = spans[-1]
        if len(spans) == 1 or end < len(kept) or not _is_function_word(kept[start:], language):
            break
        kept = _without_last_word(kept, language)
    return kept


def _is_function_word(word: str, language: str) -> bool:
    """Lists of stop words also hold longer content words, and acronyms such as US."""
    is_acronym = len(word) > 1 and word.isupper()
    is_short = len(word) <= _LONGEST_FUNCTION_WORD
    return is_short and not is_acronym and normal_form(word) in stop_words(language)


def _without_last_word(text: str, language: str) -> str:
    # A space ends a word for sure, whereas a hyphen or a comma may stand within a name or figure.
    starts = (start for start, _ in word_spans(text, language))
    unspaced = [x for x in starts if x and _UNSPACED.search(text, x - 1, x + 1)]
    return _OPEN_END.sub("", text[: max(0, text.rfind(" "), *unspaced)])
