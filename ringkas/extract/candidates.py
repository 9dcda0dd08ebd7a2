"""The phrases that a method may choose from, and the choice of the best ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ringkas.extract.document import Document
from ringkas.extract.keys import Floats, Ints, Keyed, Keys, Mask
from ringkas.extract.word_classes import WordClass

LONGEST_RUN = 5


@dataclass(frozen=True)
class Spans:
    """Stretches of a document's words. None holds punctuation or cuts a hyphenated word."""

    starts: Ints
    ends: Ints

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Mask | Ints) -> "Spans":
        return Spans(self.starts[chosen], self.ends[chosen])

    def sums(self, per_word: np.ndarray) -> Floats:
        """The total of a value over each span's words."""
        # Not a difference of running totals, whose rounding would break ties at random.
        values = np.append(per_word, 0.0)
        totals = values[self.starts]
        for offset in range(1, int((self.ends - self.starts).max(initial=0))):
            totals += values[np.where(self.starts + offset < self.ends, self.starts + offset, -1)]
        return totals


@dataclass(frozen=True)
class Candidates:
    """Occurrences, in the text's order, grouped into phrases."""

    occurrences: Spans
    phrase: Ints  # [occurrences]
    keys: Keys  # [phrases], sorted.
    counts: Ints  # [phrases]
    earliest: Ints  # [phrases] The first occurrence.

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def spans(self) -> Spans:
        """One per phrase."""
        return self.occurrences[self.earliest]

    def mentions(self, phrase: int) -> Spans:
        order, ends = self._by_phrase
        return self.occurrences[order[ends[phrase] - self.counts[phrase] : ends[phrase]]]

    @cached_property
    def _by_phrase(self) -> tuple[Ints, Ints]:
        return np.argsort(self.phrase, kind="stable"), np.cumsum(self.counts)


def group(occurrences: Spans, words: Keyed) -> Candidates:
    """Occurrences are one phrase if they agree in `words`: normal forms, or stems."""
    keys, earliest, phrase, counts = np.unique(
        words.spans(occurrences.starts, occurrences.ends),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    return Candidates(occurrences, phrase, keys, counts, earliest)


def stretches(document: Document, longest: int, cuts: Mask | None = None) -> Spans:
    """Every span of up to `longest` pieces. A piece opens at each of `cuts`, or else each word."""
    bounds = np.flatnonzero(np.append(np.ones(len(document)) if cuts is None else cuts, True))
    opening = np.repeat(np.arange(len(bounds) - 1), longest)
    closing = opening + np.tile(np.arange(1, longest + 1), len(bounds) - 1)
    inside = closing < len(bounds)
    spans = Spans(bounds[opening[inside]], bounds[closing[inside]])
    return spans[document.chunk[spans.starts] == document.chunk[spans.ends - 1]]


def ngrams(document: Document, longest: int = 3) -> Spans:
    """Spans that open and close with a content word, and hold no bare number."""
    spans = stretches(document, longest, ~document.glued)
    content = content_words(document)
    spans = spans[content[spans.starts] & content[spans.ends - 1]]
    return spans[spans.sums(document.number) == 0]


def content_words(document: Document) -> Mask:
    alone = ~document.glued & ~np.append(document.glued[1:], False)[: len(document)]
    letter = alone & (document.ends - document.starts == 1)
    return ~(document.stop | document.number | (letter & (document.language not in ("zh", "ja"))))


def runs(document: Document, chosen: Mask) -> Spans:
    """The longest stretches of chosen words. One too long for a keyphrase is cut in pieces."""
    words = np.flatnonzero(chosen)
    opens = (np.diff(words, prepend=-2) > 1) | (np.diff(document.chunk[words], prepend=-1) > 0)
    whole = ~document.glued[words]
    counted = np.cumsum(whole)
    place = counted - counted[opens][np.cumsum(opens) - 1]
    opens |= whole & (place % LONGEST_RUN == 0)
    return Spans(words[opens], words[np.roll(opens, -1)] + 1)


def nominal_words(document: Document) -> Mask:
    """Nouns and adjectives, or all content words in a language with no tagger."""
    content, classes = content_words(document), document.classes
    return content if classes is None else content & (classes >= WordClass.ADJECTIVE)


def noun_phrases(document: Document) -> Spans:
    """Runs of nominal words, without the adjectives that follow the last noun."""
    spans, classes = runs(document, nominal_words(document)), document.classes
    if classes is None:
        return spans
    # A compound can be a noun whatever its last piece is: "COVID-19".
    noun = (classes > WordClass.ADJECTIVE) | document.glued
    ends = np.maximum.accumulate(noun * np.arange(1, len(document) + 1))[spans.ends - 1]
    return Spans(spans.starts, ends)[ends > spans.starts]


def best(document: Document, candidates: Candidates, scores: Floats, top: int) -> list[str]:
    """The phrases with the highest scores. Among equals the earlier wins."""
    return [spell(document, candidates, phrase) for phrase in ranking(candidates, scores)[:top]]


def ranking(candidates: Candidates, scores: Floats | Ints) -> Ints:
    # Rounded, so that equals stay equal whichever order a machine adds them in.
    return np.lexsort((candidates.earliest, -scores.astype(np.float32)))


def spell(document: Document, candidates: Candidates, phrase: int) -> str:
    """A phrase's commonest spelling. Among equals the body's wins, as titles are capitalised."""
    spans = candidates.mentions(phrase)
    votes: dict[str, float] = {}
    for start, end in zip(spans.starts.tolist(), spans.ends.tolist(), strict=True):
        spelling = document.spelling(start, end)
        votes[spelling] = votes.get(spelling, 0) + (0.9 if start < document.title_length else 1)
    return max(votes, key=votes.__getitem__)
