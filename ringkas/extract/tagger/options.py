"""The few hundred known tags and new phrases that are worth ranking for an article."""

from dataclasses import dataclass

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.candidates import Candidates, Spans, content_words, group, spell, stretches
from ringkas.extract.document import Document, read
from ringkas.extract.keys import Floats, Ints, Keys, Mask
from ringkas.extract.tagger.memory import LONGEST_TAG, Memory, mentioned_tags, terms_of, vector_of
from ringkas.extract.tagger.mentions import placement
from ringkas.extract.tagger.neighbours import highest, votes
from ringkas.extract.tagger.tag_index import fragments

_NEW_PHRASES = 120


@dataclass(frozen=True)
class Options:
    """Arrays over options hold the known tags, then the new phrases."""

    document: Document
    by_form: Candidates  # Every short stretch of the text.
    by_stem: Candidates
    placement: dict[str, Floats]  # Each [by_form].
    scores: dict[str, Floats]  # Each [all known tags].
    tags: Ints
    new: Ints  # Among `by_form`.
    form_keys: Keys  # [options]
    stem_keys: Keys  # [options]

    def spelling(self, option: int, memory: Memory) -> str:
        if option < len(self.tags):
            return memory.tags.spellings[self.tags[option]]
        return spell(self.document, self.by_form, self.new[option - len(self.tags)])


def options_for(article: Article, memory: Memory) -> Options:
    document, index = read(article), memory.tags
    spans = stretches(document, LONGEST_TAG)
    by_form, by_stem = group(spans, document.forms), group(spans, document.stems)
    stem_keys = by_stem.keys[by_stem.phrase[by_form.earliest]]
    placed = placement(document, by_form)

    mentioned = np.zeros(len(index), bool)
    mentioned[mentioned_tags(document, by_form.spans, index)] = True
    mentioned &= memory.uses > 0
    scores = _scores(document, memory, mentioned)
    tags = _likely_tags(scores, mentioned)

    prominence = placed["count"] + placed["earliness"] + 2 * placed["in_title"] + placed["alone"]
    fitness = np.bincount(by_form.phrase, _well_formed(document, spans, memory), len(by_form))
    promise = fitness / by_form.counts * prominence
    promise[np.isin(by_form.keys, index.form_keys[tags])] = 0
    unknown = np.flatnonzero(promise)
    rarity = memory.frequencies.idf(memory.others_with(stem_keys[unknown]))
    new = unknown[highest(promise[unknown] * rarity, _NEW_PHRASES)]
    return Options(
        document=document,
        by_form=by_form,
        by_stem=by_stem,
        placement=placed,
        scores=scores,
        tags=tags,
        new=new,
        form_keys=np.append(index.form_keys[tags], by_form.keys[new]),
        stem_keys=np.append(index.stem_keys[tags], stem_keys[new]),
    )


def _well_formed(document: Document, spans: Spans, memory: Memory) -> Floats:
    """How much each span looks like a tag, from 0 to 1. Editors' tags show which words can open
    and close one: a stop word can, as in "Tahun Baru", and so can a number."""
    content, whole = content_words(document), ~np.append(document.glued, False)
    stems, word = np.unique(document.stems.words, return_inverse=True)
    known, articles = np.sign(memory.uses), memory.others_with(stems)
    fitness = (whole[spans.starts] & whole[spans.ends] & (spans.sums(content) > 0)) * 1.0
    for lookup, edge in (
        (memory.tags.by_first, spans.starts),
        (memory.tags.by_last, spans.ends - 1),
    ):
        tags = lookup.totals(known, stems)[word]
        rate = (tags + 0.5 * content + 0.1 * document.number) / (articles[word] + 5)
        fitness *= np.minimum(rate, 0.2)[edge] ** 0.25
    extra = np.maximum(spans.sums(whole[:-1]) - 2, 0)
    return fitness * 0.75**extra / (1 + spans.sums(document.stop))


def _scores(document: Document, memory: Memory, mentioned: Mask) -> dict[str, Floats]:
    index, stems = memory.tags, document.stems.words
    vector = vector_of(terms_of(document), memory.frequencies, memory.in_training)
    pieces = np.array(fragments(set(document.words), document.language), np.uint64)
    return {
        **memory.habits,
        **votes(memory, *vector, mentioned),
        "words_in_text": index.by_word.coverage(stems),
        "words_in_title": index.by_word.coverage(stems[: document.title_length]),
        "fragments_in_text": index.by_fragment.coverage(np.unique(pieces)),
        "abbreviated": index.by_initials.coverage(
            np.append(stems[document.acronym], document.forms.words[document.acronym])
        ),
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
    return np.unique(np.concatenate([highest(score, count) for score, count in sources]))
