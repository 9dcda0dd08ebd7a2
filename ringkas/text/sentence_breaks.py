"""Sentences, also in lower-cased, pre-tokenised and badly spaced text.

ICU's sentence rules find no break before a lower-case letter or without a space, and one after
every "Dr.". So each of Unicode's sentence terminators is judged here by what stands around it.
"""

from collections.abc import Iterator

import regex

from ringkas.text.languages import language_code
from ringkas.text.normalization import normal_form
from ringkas.text.word_lists import abbreviations, number_labels, stop_words

_LINE_BREAK = r"\n\r\v\f\x85\u2028\u2029"
_CANDIDATE = regex.compile(
    # A straight quote with a letter right behind it opens the next sentence.
    r"(?P<mark>[\p{Sentence_Terminal}…]+)(?P<closers>(?:[\p{Pe}\p{Pf}]|[\"'](?![\p{L}\p{N}]))*)"
    rf"|[{_LINE_BREAK}]\s*"
)
_NEXT = regex.compile(
    r"(?P<gap>[\s\p{Cf}]*)(?P<openers>[\p{Ps}\p{Pi}\"'¿¡]{0,3})(?P<word>[\p{L}\p{M}\p{N}]{0,30})"
)
_PREVIOUS = regex.compile(r"(?r)(?P<word>[\p{L}\p{M}\p{N}\u200c\u200d.]{0,30})(?P<gap> ?)")
_START = regex.compile(r"(?:^|[.!?]\s)\s*+(?:(\p{Ll})|\p{L})")
_INITIALS = regex.compile(r"(?:(?:\p{L}\p{M}*){1,2}\.)+(?:\p{L}\p{M}*){1,2}|[\p{Lu}\p{Ll}]\p{M}*")
_GLUED_START = regex.compile(r"\p{Lu}\p{M}*\p{Ll}|\p{Lo}")
_CONTINUATION = regex.compile(r" ?[,;:，、،]|(?<=[」』）])[とっのをがはにでもやな]")
_DETACHED_CLOSERS = regex.compile(r"(?: (?:[\p{Pe}\p{Pf}]|'')(?!\S))*")
_DETACHED_QUOTE = regex.compile(r' "(?!\S)')
_LIST_NUMBER = regex.compile(r"\s{0,20}\(?\p{N}{1,3} ?")
_ONE_LINE_BREAK = regex.compile(rf"(?:\r\n|[{_LINE_BREAK}])[ \t]*")
_CONTENT = regex.compile(r"[\p{L}\p{N}]")
_TRIMMED = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)
_DOMAINS = frozenset({"com", "co", "org"})


def sentence_spans(text: str, language: str) -> list[tuple[int, int]]:
    """Each sentence's start and end, in code points. Only white space lies outside them."""
    spans: list[tuple[int, int]] = []
    start, has_words = 0, False
    for end in (*_breaks(text, language_code(language)), len(text)):
        if piece := _TRIMMED.search(text, start, end):
            # Bare punctuation is no sentence: it joins the one before it, or else the first.
            is_sentence = bool(_CONTENT.search(text, start, end))
            if spans and not (is_sentence and has_words):
                spans[-1] = (spans[-1][0], piece.end())
            else:
                spans.append(piece.span())
            has_words |= is_sentence
        start = end
    return spans


def sentences(text: str, language: str) -> list[str]:
    """The sentences as the text spells them."""
    return [text[start:end] for start, end in sentence_spans(text, language)]


def _breaks(text: str, language: str) -> Iterator[int]:
    # Case is evidence only in a text whose sentences do not mostly start in lower case.
    lower_starts = [bool(letter) for letter in _START.findall(text)]
    cased = 2 * sum(lower_starts) <= len(lower_starts) and (
        bool(lower_starts) or not text.islower()
    )
    start = 0
    for candidate in _CANDIDATE.finditer(text):
        end = candidate.end()
        if end <= start:
            continue
        if not candidate["mark"]:
            wrapped = text[end : end + 1].islower() and _ONE_LINE_BREAK.fullmatch(candidate[0])
            if not (cased and wrapped):
                yield (start := end)
        elif _ends_sentence(text, start, candidate, language, cased):
            yield (start := _past_detached_closers(text, start, end))


def _ends_sentence(
    text: str, start: int, candidate: regex.Match[str], language: str, cased: bool
) -> bool:
    mark, end = candidate["mark"], candidate.end()
    if _CONTINUATION.match(text, end):
        return False
    if mark.strip(".．…!?"):
        return True  # 。, ।, ۔ and their kin have no other use.
    before = _PREVIOUS.match(text, start, candidate.start())
    after = _NEXT.match(text, end)
    assert before and after  # Both patterns match the empty string.
    previous, following = before["word"], after["word"]
    if not after["gap"] and not _GLUED_START.match(following):
        return False  # 3.5, detik.com, TEMPO.CO
    if following[:1].islower() and "\n" not in after["gap"]:
        if cased or (candidate["closers"] and mark != "."):
            return False
    if mark[-1] in "!?":
        return True
    if mark not in ".．":
        return following[:1].isupper()  # An ellipsis is more often a pause.
    if candidate["closers"]:
        return True
    if _LIST_NUMBER.fullmatch(text, start, candidate.start()):
        return False
    if following.lower() in _DOMAINS and (before["gap"] or not after["gap"]):
        return False  # Liputan6 . com
    if before["gap"] and previous.isdigit() and following.isdigit() and len(following) <= 3:
        return False  # Rp 1 . 500
    return not _is_abbreviation(previous, following, language)


def _is_abbreviation(word: str, following: str, language: str) -> bool:
    """Whether the full stop after `word` belongs to it alone."""
    form = normal_form(word)
    if form in number_labels(language) and following[:1].isdigit():
        return True
    if form not in abbreviations(language) and not _INITIALS.fullmatch(word):
        return False
    # "... in the U.S. The president ...": a capital on a stop word shows a new sentence.
    capitalised = len(following) > 1 and following.istitle()
    return not (capitalised and normal_form(following) in stop_words(language))


def _past_detached_closers(text: str, start: int, end: int) -> int:
    """Pre-tokenised text has a space between the full stop and the quote that it ends."""
    if _DETACHED_QUOTE.match(text, end) and text.count('"', start, end) % 2:
        end += 2
    closers = _DETACHED_CLOSERS.match(text, end)
    return closers.end() if closers else end
