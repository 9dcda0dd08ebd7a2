"""Tells a text that loops from one that repeats what its article repeats."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator

import regex

from ringkas.text import normal_form, sentence_spans, sentences, stop_words, word_spans, words

_Gram = tuple[str, ...]
# How often a text may have a run of so many words, if its article has it no more often. Over 2% of
# some corpora's own summaries have three words twice, so only titles and keyphrases may not.
_ALLOWED_IN_PROSE = {4: 1, 3: 2}
_ALLOWED = {3: 1}
_TIMES_IN_A_ROW = {1: 3, 2: 2, 3: 2}  # Many languages double a word.
_ECHO, _ECHO_IN_PROSE = 2, 3  # Words.
_STUTTER = regex.compile(r"(\S{1,12}?)\1{3,}")
_SHORTEST_STUTTER = 20  # Characters. A round figure has fewer zeros.


class Loops:
    """An article's repeats, to check texts against."""

    def __init__(self, article: str, language: str) -> None:
        self._article, self._language = article, language
        self._counts: dict[int, Counter[_Gram]] = {}

    def start(self, text: str, is_prose: bool = False) -> int | None:
        """Returns where the text begins to repeat more than its article does, if it does."""
        spans = word_spans(text, self._language)
        forms = tuple(normal_form(text[start:end]) for start, end in spans)
        repeats = [*self._anywhere(forms, is_prose), *self._in_a_row(forms)]
        return min([*(spans[index][0] for index in repeats), *self._stutters(text)], default=None)

    def echoes(self, text: str, is_prose: bool = False) -> bool:
        """Whether the text repeats a few words more often than any sentence of its article does.

        An article names its subject again and again, so "X for X" is no loop by its counts.
        """
        forms = tuple(words(normal_form(text), self._language))
        counts = Counter(_grams(forms, _ECHO_IN_PROSE if is_prose else _ECHO))
        spaced = tuple(normal_form(text).split())  # A hyphen makes a plural, as in anak-anak.
        doubled = [pair for pair in _grams(spaced, 2) if pair[0] == pair[1] and pair[0] in forms]
        stops = stop_words(self._language)
        return any(not self._count(pair) for pair in doubled) or any(
            count > 1 and not stops.issuperset(gram) and count > self._most_in_a_sentence(gram)
            for gram, count in counts.items()
        )

    def without_repeated_sentences(self, text: str) -> str:
        seen: Counter[_Gram] = Counter()
        kept, previous = [], 0
        for start, end in sentence_spans(text, self._language):
            sentence = tuple(words(normal_form(text[start:end]), self._language))
            seen[sentence] += 1
            if seen[sentence] == 1 or seen[sentence] <= self._count(sentence):
                kept.append(text[previous:end])
            previous = end
        return "".join(kept)

    def _anywhere(self, forms: _Gram, is_prose: bool) -> Iterator[int]:
        for size, allowed in (_ALLOWED_IN_PROSE if is_prose else _ALLOWED).items():
            places = defaultdict(list)
            for index, gram in enumerate(_grams(forms, size)):
                places[gram].append(index)
            for gram, indices in places.items():
                if len(indices) > allowed and len(indices) > self._count(gram):
                    yield indices[1]

    def _in_a_row(self, forms: _Gram) -> Iterator[int]:
        for size, times in _TIMES_IN_A_ROW.items():
            for index, gram in enumerate(_grams(forms, size * times)):
                if gram == gram[:size] * times and not self._count(gram):
                    yield index + size

    def _stutters(self, text: str) -> Iterator[int]:
        for found in _STUTTER.finditer(text):
            if len(found[0]) >= _SHORTEST_STUTTER and found[0] not in self._article:
                yield found.end(1)

    def _count(self, gram: _Gram) -> int:
        """Returns how often the article has these words in a row."""
        if len(gram) not in self._counts:
            self._counts[len(gram)] = Counter(_grams(self._words, len(gram)))
        return self._counts[len(gram)][gram]

    def _most_in_a_sentence(self, gram: _Gram) -> int:
        counts = (list(_grams(each, len(gram))).count(gram) for each in self._sentences)
        return max(counts, default=0)

    @functools.cached_property
    def _sentences(self) -> list[_Gram]:
        found = sentences(self._article, self._language)
        return [tuple(words(normal_form(each), self._language)) for each in found]

    @functools.cached_property
    def _words(self) -> _Gram:
        return tuple(words(normal_form(self._article), self._language))


def _grams(forms: _Gram, size: int) -> Iterator[_Gram]:
    return (forms[index : index + size] for index in range(len(forms) - size + 1))
