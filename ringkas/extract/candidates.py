"""Selects the candidate keyphrases of a document, and takes the best once they have scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import regex

from ringkas.extract.document import Document
from ringkas.extract.hashing import Floats, HashedWords, Ints, Keys, Mask
from ringkas.extract.names import following, previous
from ringkas.extract.parts_of_speech import WordClass
from ringkas.text import normal_form
from ringkas.text.word_lists import never_numbered

LONGEST_RUN = 5
_CHANCE_WEIGHT = 0.25
_MODEL_NUMBER = regex.compile(r"\d{1,4}(?:\.\d{1,2}){0,2}")  # 737 or 3.11, but not 1,500 or 1.500.
_AMOUNT_GOES_ON = regex.compile(r" ?%|[:/–]\d")


@dataclass(frozen=True)
class Spans:
    """Ranges of a document's words, with exclusive ends. None holds punctuation."""

    starts: Ints
    ends: Ints

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Mask | Ints) -> "Spans":
        return Spans(self.starts[chosen], self.ends[chosen])

    def __or__(self, other: "Spans") -> "Spans":
        """Returns the distinct spans of both, in the text's order."""
        starts, ends = np.append(self.starts, other.starts), np.append(self.ends, other.ends)
        return Spans(starts, ends)[np.unique(starts << 32 | ends, return_index=True)[1]]

    def sums(self, per_word: np.ndarray) -> Floats:
        """Returns the sum of `per_word` over each span's words."""
        # Not a difference of running totals, whose rounding would break ties at random.
        values = np.append(per_word, 0.0)
        totals = values[self.starts]
        for offset in range(1, int((self.ends - self.starts).max(initial=0))):
            totals += values[np.where(self.starts + offset < self.ends, self.starts + offset, -1)]
        return totals


@dataclass(frozen=True)
class Candidates:
    """Distinct phrases, and their occurrences in the text's order."""

    occurrences: Spans
    phrase: Ints  # [occurrences] The phrase that it belongs to.
    keys: Keys  # [phrases], sorted.
    counts: Ints  # [phrases]
    earliest: Ints  # [phrases] The first occurrence.

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def spans(self) -> Spans:
        """The first occurrence of each phrase."""
        return self.occurrences[self.earliest]

    def mentions(self, phrase: int) -> Spans:
        order, ends = self._by_phrase
        return self.occurrences[order[ends[phrase] - self.counts[phrase] : ends[phrase]]]

    @cached_property
    def _by_phrase(self) -> tuple[Ints, Ints]:
        return np.argsort(self.phrase, kind="stable"), np.cumsum(self.counts)


def group(occurrences: Spans, words: HashedWords) -> Candidates:
    """Groups the spans that are equal in `words`, which holds normal forms or stems."""
    keys, earliest, phrase, counts = np.unique(
        words.spans(occurrences.starts, occurrences.ends),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    return Candidates(occurrences, phrase, keys, counts, earliest)


def all_spans(document: Document, longest: int, cuts: Mask | None = None) -> Spans:
    """Returns every span of up to `longest` words, or of pieces that start at each of `cuts`."""
    bounds = np.flatnonzero(np.append(np.ones(len(document)) if cuts is None else cuts, True))
    opening = np.repeat(np.arange(len(bounds) - 1), longest)
    closing = opening + np.tile(np.arange(1, longest + 1), len(bounds) - 1)
    inside = closing < len(bounds)
    spans = Spans(bounds[opening[inside]], bounds[closing[inside]])
    return spans[document.chunk[spans.starts] == document.chunk[spans.ends - 1]]


def ngrams(document: Document) -> Spans:
    """Returns the spans of up to three words, without a number, that pass `is_phrase`."""
    spans = all_spans(document, 3, ~document.attached)
    return spans[is_phrase(document, spans) & (spans.sums(document.number) == 0)]


def is_phrase(document: Document, spans: Spans) -> Mask:
    """Marks the spans whose first and last words can stand there.

    A content word always can. A generic word needs a content word, and a stop word the rest of
    its name: "vaksin baru" and "The Hague" pass, but not "baru" or "visit The".
    """
    opens, closes = _edge_words(document)
    first, last = spans.starts, spans.ends - 1
    topical = np.append(0, np.cumsum(document.content | (document.name & ~document.letter)))
    several = opens[first] & closes[last] & (topical[spans.ends] > topical[first])
    return np.where(first == last, document.content[first], several)


def _edge_words(document: Document) -> tuple[Mask, Mask]:
    """Marks the words that can open a phrase of several words, and those that can close one."""
    name, content, generic = document.name, document.content, document.generic
    goes_on, went_before = following(name, document.chunk), previous(name, document.chunk)
    initial = document.letter & goes_on  # "George W" is no phrase.
    closes = (generic | (name & went_before)) & ~initial
    return content | generic | (name & goes_on), content | closes


def runs(document: Document, chosen: Mask) -> Spans:
    """Returns the maximal runs of `chosen` words, cut into pieces of `LONGEST_RUN` at most."""
    words = np.flatnonzero(chosen)
    opens = ~previous(chosen, document.chunk)[words]
    whole = ~document.attached[words]
    counted = np.cumsum(whole)
    place = counted - counted[opens][np.cumsum(opens) - 1]
    opens |= whole & (place % LONGEST_RUN == 0)
    return Spans(words[opens], words[np.roll(opens, -1)] + 1)


def names(document: Document) -> Spans:
    """Returns the names of several words, also across linking words: "Rio de Janeiro"."""
    chunk, link = document.chunk, document.link
    compound = np.cumsum(~document.attached) - 1
    name = document.name[~document.attached][compound]  # "Jean-luc" goes by its first piece.
    left = previous(name | (link & previous(name, chunk)), chunk)
    right = following(name | (link & following(name, chunk)), chunk)
    spans = runs(document, name) | runs(document, name | (link & left & right))
    return spans[is_phrase(document, spans) & (spans.sums(~document.attached) > 1)]


def numbered_names(document: Document) -> Spans:
    """Returns the names that have a number after them: "Windows 11", "Boeing 737 MAX".

    A script without capitals shows no names, so there any word that repeats with its number counts.
    """
    chunk, attached = document.chunk, document.attached
    numbers = np.flatnonzero(document.number & ~attached & previous(~document.number, chunk))
    numbers = np.array([x for x in numbers.tolist() if _can_number_a_name(document, x)], np.int64)
    words = [document.words[at - 1] for at in numbers]
    is_name = document.name[numbers - 1] & ~document.stop[numbers - 1]
    is_name |= np.array([word[0].islower() and not word.islower() for word in words], bool)  # iOS
    is_caseless = np.array([word.lower() == word.upper() for word in words], bool)
    pairs = group(Spans(numbers - 1, numbers + 1), document.forms)
    is_repeated = (pairs.counts[pairs.phrase] > 1) & document.content[numbers - 1]
    numbers = numbers[is_name | (is_caseless & is_repeated)]

    # Each word's run of names and compounds, which ends before a number.
    places = np.arange(len(document))
    named = document.name & ~document.stop
    goes_on = attached | (named & previous(named, chunk))
    run_starts = np.maximum.accumulate(np.where(goes_on, 0, places))
    ends = _next_of(~attached)[numbers]  # The whole of "737-800".
    has_suffix = np.append(named & previous(document.number, chunk), False)[ends]
    suffix_ends = _next_of(~goes_on)[ends[has_suffix]]
    starts = run_starts[numbers - 1]
    spans = Spans(starts, ends) | Spans(starts[has_suffix], suffix_ends)
    return spans[spans.ends - spans.starts <= LONGEST_RUN]


def _can_number_a_name(document: Document, place: int) -> bool:
    """Whether the word is a short number that is no date, price, time or percentage."""
    return (
        bool(_MODEL_NUMBER.fullmatch(document.words[place]))
        and not _AMOUNT_GOES_ON.match(document.text, int(document.ends[place]))
        and normal_form(document.words[place - 1]) not in never_numbered(document.language)
    )


def _next_of(marked: Mask) -> Ints:
    """Returns for each word the place of the next marked one, or the number of words."""
    places = np.append(np.flatnonzero(marked), len(marked))
    return places[np.searchsorted(places, np.arange(len(marked)), "right")]


def phrase_words(document: Document) -> Mask:
    """Marks the content words, and the other words of a name: the "Buenos" of "Buenos Aires"."""
    name, chunk = document.name, document.chunk
    return document.content | (name & (previous(name, chunk) | following(name, chunk)))


def nominal_words(document: Document, among: Mask | None = None) -> Mask:
    """Marks the nouns and adjectives `among` some words, which by default are the content words.

    Where parts of speech are unknown, all those words count.
    """
    among = document.content if among is None else among
    return among if document.classes is None else among & (document.classes >= WordClass.ADJECTIVE)


def phrase_runs(document: Document, words: Mask) -> Spans:
    """Returns the runs of `words`, both with and without the generic ones that are in no name."""
    spans = runs(document, words & phrase_words(document)) | runs(document, words)
    return spans[is_phrase(document, spans)]


def noun_phrases(document: Document) -> Spans:
    """Returns the names, and the runs of nominal words up to their last noun."""
    words = nominal_words(document, phrase_words(document) | document.generic)
    spans = phrase_runs(document, words)
    if document.classes is not None:
        # A compound can be a noun whatever its last piece is: "COVID-19".
        noun = (document.classes > WordClass.ADJECTIVE) | document.attached
        ends = np.maximum.accumulate(noun * np.arange(1, len(document) + 1))[spans.ends - 1]
        spans = Spans(spans.starts, ends)[ends > spans.starts]
        spans = spans[is_phrase(document, spans)]
    return spans | names(document) | numbered_names(document)


def chance_discount(document: Document, candidates: Candidates) -> Floats:
    """Returns a factor for each phrase's score, which is below 1 if it may be no phrase at all.

    That is so if it occurs only once, and holds a number or a generic word that is in no name.
    """
    has_generic = candidates.spans.sums(document.generic & ~phrase_words(document)) > 0
    by_generic = np.where(has_generic & (candidates.counts == 1), _CHANCE_WEIGHT, 1)
    return np.minimum(by_generic, number_discount(document, candidates))


def number_discount(document: Document, candidates: Candidates) -> Floats:
    """The same for numbers alone. One mention may be a count, as in "gave Lee 20 dollars"."""
    has_number = candidates.spans.sums(document.number) > 0
    return np.where(has_number & (candidates.counts == 1), _CHANCE_WEIGHT, 1)


def top_phrases(document: Document, candidates: Candidates, scores: Floats, top: int) -> list[str]:
    """Returns the `top` phrases with the highest scores. In a tie the earlier wins."""
    return [
        surface_form(document, candidates, phrase) for phrase in ranking(candidates, scores)[:top]
    ]


def ranking(candidates: Candidates, scores: Floats | Ints) -> Ints:
    # Rounded, so that equals stay equal whichever order a machine adds them in.
    return np.lexsort((candidates.earliest, -scores.astype(np.float32)))


def surface_form(document: Document, candidates: Candidates, phrase: int) -> str:
    """Returns a phrase's commonest spelling. The body wins a tie, as titles are capitalised."""
    spans = candidates.mentions(phrase)
    votes: dict[str, float] = {}
    for start, end in zip(spans.starts.tolist(), spans.ends.tolist(), strict=True):
        spelling = document.spelling(start, end)
        vote = 0.9 if start < document.title_length else 1
        # However often the text says "who", the keyphrase is "WHO".
        votes[spelling] = votes.get(spelling, 0) + vote * (1e-6 if document.stop[start] else 1)
    return max(votes, key=votes.__getitem__)
