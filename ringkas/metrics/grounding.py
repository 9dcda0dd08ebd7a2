"""Finds the names and numbers that a summary or title has, and its article lacks."""

import functools
import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import regex

from ringkas.corpus import Article
from ringkas.metrics.plain_output import plain_prediction, plain_reference
from ringkas.text import normal_form, sentence_spans, stem, stop_words, word_spans, words
from ringkas.text.morphology import lemma
from ringkas.text.word_lists import always_capitalised, is_common_word

CHECKED_FIELDS = ("summary", "title")
UNSUPPORTED_CAPTION = "% with an unsupported name or number"
Span = tuple[int, int]
Shares = dict[str, dict[str, float]]  # By field, then `predictions` and `references`.

_NUMBER = regex.compile(r"\d+(?:(?:,\d\d(?=,\d)){0,4}[.,\p{Zs}٬]\d{3}(?!\d))*(?:[.,٫]\d+)?")
_THOUSANDS = regex.compile(r"\D(?=\d{3}(?!\d)|\d\d,)")
_LATIN_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")
_BEFORE_CAPITAL = regex.compile(r"[:\"«“„—–(]\s*$")
_WITHIN_NAME = regex.compile(r"[\p{Zs}-]")


class Support:
    """An article's words and numbers, to check texts against."""

    def __init__(self, article: Article) -> None:
        self._body, self._language = article.article, article.language

    def unsupported(self, text: str) -> list[str]:
        """Returns the distinct names and numbers of `text` that the article lacks, in order."""
        return list(dict.fromkeys(text[start:end] for start, end in self.spans(text)))

    def spans(self, text: str) -> list[Span]:
        names: list[Span] = []
        for start, end in _name_words(text, self._language):
            if not self._words.isdisjoint(_forms(text[start:end], self._language)):
                continue
            if names and _WITHIN_NAME.fullmatch(text, names[-1][1], start):
                start = names.pop()[0]
            names.append((start, end))
        in_names = {place for start, end in names for place in range(start, end)}
        numbers = [
            found.span()
            for found in _NUMBER.finditer(text)
            if _value(found[0]) not in self._numbers and found.start() not in in_names
        ]
        return sorted(names + numbers)

    @functools.cached_property
    def _words(self) -> set[str]:
        distinct = set(words(self._body, self._language))
        return {form for word in distinct for form in _forms(word, self._language)}

    @functools.cached_property
    def _numbers(self) -> set[str]:
        """A space may group one number's digits, or stand between two numbers."""
        found = _NUMBER.findall(self._body)
        return {_value(each) for number in found for each in (number, *number.split())}


def _name_words(text: str, language: str) -> Iterator[Span]:
    """Yields the words with a capital, unless it comes from their place and they are common."""
    spans = word_spans(text, language)
    openings = {start for start, _ in sentence_spans(text, language)}
    content = (text[a:b] for a, b in spans if normal_form(text[a:b]) not in stop_words(language))
    cases = Counter(word[0].isupper() for word in content if word[0].isalpha())
    is_title_case = cases[True] > 2 and cases[True] >= 4 * cases[False]
    previous = 0
    for start, end in spans:
        word = text[start:end]
        form = normal_form(word)
        opens = not openings.isdisjoint(range(previous, start + 1))
        is_acronym = len(word) > 1 and word.isupper() and not text.isupper()
        is_placed = opens or is_title_case or _BEFORE_CAPITAL.search(text[previous:start])
        # A word before a colon names a topic, as in "Coronavirus: ...".
        is_label = opens and text[end : end + 3].lstrip().startswith(":")
        previous = end
        if len(word) < 2 or not any(map(str.isupper, word)) or form in always_capitalised(language):
            continue
        is_content = form not in stop_words(language)
        is_certain = is_acronym or not is_placed
        if is_certain or (is_content and (is_label or not is_common_word(form, language))):
            yield start, end


@functools.lru_cache(1 << 16)
def _forms(word: str, language: str) -> tuple[str, ...]:
    """Returns the word, its stem and a name's lemma, without the accents that capitals may drop."""
    base = lemma(word, language) if word[0].isupper() else word
    forms = normal_form(word).removesuffix("'s"), stem(word, language), normal_form(base)
    return tuple(_LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", form)) for form in forms)


def _value(number: str) -> str:
    """Returns a number in ASCII digits, with no grouping and with a point before any decimals."""
    plain = (str(unicodedata.digit(x, ".")) for x in _THOUSANDS.sub("", number))
    whole, _, decimals = "".join(plain).partition(".")
    return f"{whole.lstrip('0')}.{decimals.rstrip('0')}"


class UnsupportedShares:
    """Counts the texts with an unsupported name or number, as references pass through `watch`."""

    def __init__(self, predictions: Iterable[Article]) -> None:
        """Several predictions may be for one article, such as those of a system's seeds."""
        self._predictions: dict[str, list[Article]] = defaultdict(list)
        for prediction in predictions:
            self._predictions[prediction.id].append(prediction)
        self._flags: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))

    def watch(self, references: Iterable[Article]) -> Iterator[Article]:
        for reference in references:
            self.add(reference)
            yield reference

    def shares(self) -> Shares:
        """Returns by field the share of the predictions and of the references, from 0 to 100."""
        return {
            field: {side: 100 * sum(flags) / len(flags) for side, flags in sides.items()}
            for field, sides in self._flags.items()
        }

    def add(self, reference: Article) -> None:
        if not reference.article.strip():
            return
        support, reference = Support(reference), plain_reference(reference)
        predictions = (plain_prediction(x, reference) for x in self._predictions[reference.id])
        for prediction, field in itertools.product(predictions, CHECKED_FIELDS):
            written, gold = getattr(prediction, field), getattr(reference, field)
            if written is not None and gold:
                self._flags[field]["predictions"].append(bool(support.spans(written)))
                self._flags[field]["references"].append(bool(support.spans(gold)))
