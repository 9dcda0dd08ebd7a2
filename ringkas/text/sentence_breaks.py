"""Splits text into sentences, also when it is lower-cased, pre-tokenised or badly spaced.

ICU's sentence rules find no break before a lower-case letter or without a space, and one after
every "Dr.". So each of Unicode's sentence terminators is judged here by what stands around it.
"""

import re
from collections.abc import Iterator

import regex

from ringkas.text.languages import language_code
from ringkas.text.normalization import normal_form
from ringkas.text.word_lists import abbreviations, generic_words, number_labels, stop_words

_LINE_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_TERMINATORS = r"\p{Sentence_Terminal}…৷"  # The last is a numeral that Bengali typists use for ।.
_CANDIDATE = regex.compile(f"[{_TERMINATORS}{_LINE_BREAKS}]")
_MARKS = regex.compile(f"[{_TERMINATORS}]+")
_SPACE = regex.compile(r"\s+")
# Urdu and German close a quotation with the mark that opens one in English. Pre-tokenised text
# has a space before each closer.
_CLOSER = regex.compile(r"[\p{Pe}\p{Pf}]|['\p{Pi}](?![\p{L}\p{N}])| (?:[\p{Pe}\p{Pf}]|'')(?!\S)")
_NEXT = regex.compile(
    r"(?P<gap>[\s\p{Cf}]*)(?:[—–] )?[\p{Ps}\p{Pi}\"'¿¡]{0,3}(?P<word>[\p{L}\p{M}\p{N}]{0,30})"
)
_PREVIOUS = regex.compile(r"(?r)(?P<word>[\p{L}\p{M}\p{N}\u200c\u200d.]{0,30})(?P<gap> ?)")
_START = re.compile(r"[.!?]\s+([^\W\d_])")
_QUOTE_OR_LINE = re.compile('["\n]')
_INITIALS = regex.compile(r"(?:(?:\p{L}\p{M}*){1,2}\.)+(?:\p{L}\p{M}*){1,2}|[\p{Lu}\p{Ll}]\p{M}*")
_GLUED_START = regex.compile(r"\p{Lu}\p{M}*\p{Ll}|\p{Lo}")
_CONTINUATION = regex.compile(r" ?[,;:，、،]|(?<=[」』）])[とっのをがはにでもやな]")
_LIST_NUMBER = regex.compile(r"\s{0,20}\(?\p{N}{1,3} ?")
_CONTENT = regex.compile(r"[\p{L}\p{N}]")
_TRIMMED = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)
_SHORTEST_WRAPPED_LINE = 30
_DOMAINS = frozenset({"com", "co", "org"})


def sentence_spans(text: str, language: str) -> list[tuple[int, int]]:
    """Returns each sentence's start and end, in code points. Only white space is left out."""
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
    """Returns the sentences as the text spells them."""
    return [text[start:end] for start, end in sentence_spans(text, language)]


def _breaks(text: str, language: str) -> Iterator[int]:
    cased = _is_cased(text)
    closing_quotes = _closing_quotes(text)
    start = end = 0
    while candidate := _CANDIDATE.search(text, end):
        if space := _SPACE.match(text, candidate.start()):
            end = space.end()
            if not (cased and _is_wrapping(text, space)):
                yield (start := end)
        elif marks := _MARKS.match(text, candidate.start()):
            end = _past_closers(text, marks.end(), closing_quotes)
            if _ends_sentence(text, start, marks, end, language, cased):
                yield (start := end)


def _is_cased(text: str) -> bool:
    """Whether sentences mostly start with a capital, so that case is evidence of a break."""
    starts = _START.findall(". " + text)
    return not text.islower() and 2 * sum(map(str.islower, starts)) <= len(starts)


def _closing_quotes(text: str) -> set[int]:
    """Returns the offsets of each closing `"`: by the spaces beside it, or else every second."""
    closing, inside = set(), False
    for match in _QUOTE_OR_LINE.finditer(text):
        at = match.start()
        before, after = text[at - 1 : at].strip(), text[at + 1 : at + 2].strip()
        if match[0] == "\n":
            inside = False
            continue
        inside = bool(after) if bool(before) != bool(after) else not inside
        if not inside:
            closing.add(at)
    return closing


def _is_wrapping(text: str, space: regex.Match[str]) -> bool:
    """Whether a line break only wraps a sentence: it is single, and lower case follows."""
    line_end = text[max(0, space.start() - _SHORTEST_WRAPPED_LINE) : space.start()]
    single = len(f"{space[0]}.".splitlines()) == 2
    return single and "\n" not in line_end and text[space.end() : space.end() + 1].islower()


def _past_closers(text: str, end: int, closing_quotes: set[int]) -> int:
    while True:
        if (quote := end + text.startswith(" ", end)) in closing_quotes:
            end = quote + 1
        elif closer := _CLOSER.match(text, end):
            end = closer.end()
        else:
            return end


def _ends_sentence(
    text: str, start: int, marks: regex.Match[str], end: int, language: str, cased: bool
) -> bool:
    """Whether `marks` end the sentence begun at `start`. `end` is past their closing quotes."""
    mark, closed = marks[0], end > marks.end()
    if _CONTINUATION.match(text, end):
        return False
    if mark.strip(".．…!?"):
        return True  # 。, ।, ۔ and their kin have no other use.
    before = _PREVIOUS.match(text, start, marks.start())
    after = _NEXT.match(text, end)
    assert before and after  # Both patterns match the empty string.
    previous, following = before["word"], after["word"]
    if not after["gap"] and not _GLUED_START.match(following):
        return False  # 3.5, detik.com, TEMPO.CO
    if following[:1].islower() and (cased or (closed and mark != ".")):
        return "\n" in after["gap"]  # "Why?" she asked.
    if mark[-1] in "!?":
        return True
    if mark not in ".．":
        return following[:1].isupper()  # An ellipsis is more often a pause.
    if closed:
        return True
    if _LIST_NUMBER.fullmatch(text, start, marks.start()):
        return False
    if following.lower() in _DOMAINS and (before["gap"] or not after["gap"]):
        return False  # Liputan6 . com
    if before["gap"] and previous.isdigit() and following.isdigit() and len(following) <= 3:
        return False  # Rp 1 . 500
    return not _is_abbreviation(previous, following, language)


def _is_abbreviation(word: str, following: str, language: str) -> bool:
    """Whether the full stop after `word` marks an abbreviation and ends no sentence."""
    form = normal_form(word)
    if form in number_labels(language) and following[:1].isdigit():
        return True
    if form not in abbreviations(language) and not _INITIALS.fullmatch(word):
        return False
    # "... in the U.S. The president ...": a capital on a stop word shows a new sentence.
    capitalised = len(following) > 1 and following.istitle()
    lists = stop_words(language), generic_words(language)
    return not (capitalised and any(normal_form(following) in listed for listed in lists))
