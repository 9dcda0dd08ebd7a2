"""Proposes the few hundred known tags and new phrases that are worth ranking for an article."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.candidates import (
    Candidates,
    Spans,
    all_spans,
    group,
    nominal_words,
    surface_form,
)
from ringkas.extract.document import Document, analyze
from ringkas.extract.hashing import Floats, Ints, Keys, Mask, find_sorted
from ringkas.extract.tagger.tag_index import Lookup, fragments_of
from ringkas.extract.tagger.training_index import (
    LONGEST_TAG,
    TrainingIndex,
    mentioned_tags,
    neighbour_scores,
    terms_of,
    top_indices,
    vector_of,
)
from ringkas.text import normal_form, word_spans
from ringkas.text.morphology import base_form

_NEW_PHRASES = 120
_LONGEST_UNSPACED = 10  # In characters.


@dataclass(frozen=True)
class Proposals:
    """An article's candidate tags. A [proposals] array has the known tags, then the new phrases."""

    document: Document
    by_form: Candidates  # Every short span of the text, grouped by normal form.
    by_stem: Candidates  # The same spans, grouped by stems.
    positions: dict[str, Floats]  # Each [by_form].
    scores: dict[str, Floats]  # Each [all known tags].
    tags: Ints  # The numbers of the known tags proposed.
    new: Ints  # The new phrases proposed, as indices into `by_form`.
    form_keys: Keys  # [proposals]
    stem_keys: Keys  # [proposals]

    def spelling(self, proposal: int, training: TrainingIndex) -> str:
        if proposal < len(self.tags):
            return training.tags.spellings[self.tags[proposal]]
        document, phrase = self.document, self.new[proposal - len(self.tags)]
        written = surface_form(document, self.by_form, phrase)
        if not document.lemmas:
            return written
        spans = word_spans(written, document.language)
        words = base_form([written[start:end] for start, end in spans], document.language)
        for (start, end), word in reversed(list(zip(spans, words, strict=True))):
            written = written[:start] + word + written[end:]
        return written

    def new_among(self, numbers: Sequence[int], training: TrainingIndex) -> Mask:
        """Marks the new phrases that would be written as one of these tags."""
        count, index = len(self.tags), training.tags
        if not self.document.lemmas:
            return np.isin(self.form_keys[count:], index.form_keys[numbers])
        found = np.isin(self.stem_keys[count:], index.stem_keys[numbers])
        for phrase in np.flatnonzero(found).tolist():
            form = normal_form(self.spelling(count + phrase, training))
            found[phrase] = index.numbers.get(form) in numbers
        return found


def propose(article: Article, training: TrainingIndex) -> Proposals:
    index = training.tags
    document = analyze(article, index.lemmas)
    spans = all_spans(document, LONGEST_TAG)
    by_form, by_stem = group(spans, document.forms), group(spans, document.stems)
    stem_keys = by_stem.keys[by_stem.phrase[by_form.earliest]]
    positions = position_features(document, by_form)

    mentioned = np.zeros(len(index), bool)
    mentioned[mentioned_tags(document, by_form.spans, index)] = True
    mentioned &= training.uses > 0
    scores = _tag_scores(document, training, mentioned)
    tags = _likely_tags(scores, mentioned)

    prominence = (
        positions["count"] + positions["earliness"] + 2 * positions["in_title"] + positions["alone"]
    )
    likeness = np.bincount(by_form.phrase, _tag_likeness(document, spans, training), len(by_form))
    priority = likeness / by_form.counts * prominence
    priority[np.isin(by_form.keys, index.form_keys[tags])] = 0
    if document.lemmas:
        # One form stands for a phrase's inflections, and none for those of a known tag.
        totals = np.bincount(by_stem.phrase[by_form.earliest], priority, len(by_stem))
        is_known = np.isin(by_stem.keys, index.stem_keys[tags])
        priority = np.zeros(len(by_form))
        priority[by_form.phrase[by_stem.earliest]] = totals * ~is_known
    unknown = np.sort(top_indices(priority, 5 * _NEW_PHRASES))  # A look-up of rarity is slow.
    rarity = training.frequencies.idf(training.document_frequency(stem_keys[unknown]))
    new = unknown[top_indices(priority[unknown] * rarity, _NEW_PHRASES)]
    return Proposals(
        document=document,
        by_form=by_form,
        by_stem=by_stem,
        positions=positions,
        scores=scores,
        tags=tags,
        new=new,
        form_keys=np.append(index.form_keys[tags], by_form.keys[new]),
        stem_keys=np.append(index.stem_keys[tags], stem_keys[new]),
    )


def _tag_likeness(document: Document, spans: Spans, training: TrainingIndex) -> Floats:
    """Scores each span from 0 to 1, by how often known tags start and end with its outer words."""
    content, whole = document.content, ~np.append(document.attached, False)
    stems, word = np.unique(document.stems.words, return_inverse=True)
    known, articles = np.sign(training.uses), training.document_frequency(stems)
    likeness = (whole[spans.starts] & whole[spans.ends] & (spans.sums(content) > 0)) * 1.0
    for lookup, edge in (
        (training.tags.by_first, spans.starts),
        (training.tags.by_last, spans.ends - 1),
    ):
        tags = lookup.totals(known, stems)[word]
        rate = (tags + 0.5 * content + 0.1 * document.number) / (articles[word] + 5)
        likeness *= np.minimum(rate, 0.2)[edge] ** 0.25
    if document.language in ("zh", "ja"):  # There a long span with a particle is a clause.
        letters = document.ends[spans.ends - 1] - document.starts[spans.starts]
        likeness *= (letters <= _LONGEST_UNSPACED) | (spans.sums(document.stop) == 0)
    extra = np.maximum(spans.sums(whole[:-1]) - 2, 0)
    return likeness * 0.75**extra / (1 + spans.sums(document.stop))


def _tag_scores(document: Document, training: TrainingIndex, mentioned: Mask) -> dict[str, Floats]:
    index, stems = training.tags, document.stems.words
    terms, weights = vector_of(terms_of(document), training.frequencies, training.in_training)
    pieces, places = fragments_of(document.words, document.language)
    return {
        **training.tag_statistics,
        **neighbour_scores(training, terms, weights, mentioned),
        **_piece_features("words", index.by_word, stems, np.arange(len(stems)), document),
        **_piece_features("fragments", index.by_fragment, pieces, places, document),
        **_piece_features("last_word", index.by_last, stems, np.arange(len(stems)), document),
        "abbreviated": index.by_initials.coverage(
            np.append(stems[document.acronym], document.forms.words[document.acronym])
        ),
    }


def _piece_features(
    name: str, lookup: Lookup, keys: Keys, places: Ints, document: Document
) -> dict[str, Floats]:
    """Returns how a text uses each tag's pieces apart, such as a surname alone. [tags]

    `keys` are the text's pieces, and `places` the words that they come from.
    """
    found = find_sorted(lookup.keys, keys)
    found, body = found[found >= 0], places[found >= 0] - document.title_length
    counts, in_title, early = (
        np.bincount(found, weights, len(lookup.keys))
        for weights in (None, body < 0, 1 / (1 + np.maximum(body, 0) / 30))
    )
    return {
        f"{name}_in_text": lookup.shares @ np.sign(counts),
        f"{name}_in_title": lookup.shares @ np.sign(in_title),
        f"{name}_count": lookup.shares @ np.log(counts + 0.3),
        f"{name}_earliness": lookup.shares @ np.log(early + 0.03),
    }


def _likely_tags(scores: dict[str, Floats], mentioned: Mask) -> Ints:
    scattered = (scores["fragments_in_text"] > 0.99) & ~mentioned
    sources = [
        (scores["ridge"], 60),
        (scores["soft_vote"], 30),
        (scores["company"], 15),
        (scores["uses"], 15),
        (scores["hit_rate"] * mentioned, 120),
        (scores["centroid"] * scattered * (1 + scores["words_in_title"]), 30),
        (scores["centroid"] * scores["abbreviated"], 5),
    ]
    if "recent_vote" in scores:
        sources.append((scores["recent_vote"], 30))
    return np.unique(np.concatenate([top_indices(score, count) for score, count in sources]))


def position_features(document: Document, phrases: Candidates) -> dict[str, Floats]:
    """Returns how often and where each phrase occurs, and whether inside a longer one."""
    spans, counts = phrases.occurrences, phrases.counts
    last = np.zeros(len(phrases))
    last[phrases.phrase] = spans.starts
    body = spans.starts - document.title_length
    first_in_body = np.full(len(phrases), len(document))
    np.minimum.at(first_in_body, phrases.phrase[body >= 0], body[body >= 0])

    def total(per_occurrence: Mask | Floats) -> Floats:
        return np.bincount(phrases.phrase, per_occurrence, len(phrases)).astype(np.float64)

    # Whether a content word touches each boundary between words from the left, and the right.
    nominal, joined = nominal_words(document), np.diff(document.chunk) == 0
    from_left = np.concatenate([[False], nominal[:-1] & joined])
    from_right = np.concatenate([[False], nominal[1:] & joined, [False]])
    after_break = np.concatenate([[True], ~joined, [True]])
    opens, closes = ~from_left[spans.starts], ~from_right[spans.ends]
    capital = document.capital[spans.starts] & document.capital[spans.ends - 1]
    return {
        "count": counts.astype(np.float64),
        "in_title": total(body < 0),
        "earliness": total(1 / (1 + np.maximum(body, 0) / 30)),
        "first": 1 / (1 + first_in_body),
        "last": last / max(len(document), 1),
        "opens": total(opens) / counts,
        "closes": total(closes) / counts,
        "alone": total(opens & closes),
        "set_apart": total(after_break[spans.starts] & after_break[spans.ends]),
        "nested": nesting(phrases, counts.astype(np.float64))[0] / counts,
        "capital": total(capital) / counts,
    }


def nesting(phrases: Candidates, values: Floats) -> tuple[Floats, Floats]:
    """Returns the highest of `values` among the phrases one word longer, and one word shorter."""
    spans = phrases.occurrences
    of_longer, of_shorter = np.zeros((2, len(phrases)))
    for order, edge in (
        (np.arange(len(spans)), spans.starts),
        (np.lexsort((-spans.starts, spans.ends)), spans.ends),
    ):
        grows = edge[order[:-1]] == edge[order[1:]]
        shorter, longer = phrases.phrase[order[:-1][grows]], phrases.phrase[order[1:][grows]]
        np.maximum.at(of_longer, shorter, values[longer])
        np.maximum.at(of_shorter, longer, values[shorter])
    return of_longer, of_shorter
