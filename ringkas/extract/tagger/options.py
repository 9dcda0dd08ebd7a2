"""The few hundred known tags and new phrases that are worth ranking for an article."""

from dataclasses import dataclass

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.candidates import Candidates, group, ngrams, spell, stretches
from ringkas.extract.document import Document, read
from ringkas.extract.keys import Floats, Ints, Keys, Mask, locate
from ringkas.extract.tagger.memory import LONGEST_TAG, Memory, mentioned_tags, terms_of, vector_of
from ringkas.extract.tagger.mentions import placement
from ringkas.extract.tagger.neighbours import highest, votes
from ringkas.extract.tagger.tag_index import fragments

_LONGEST_NEW = 4  # In words.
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

    grams = ngrams(document, _LONGEST_NEW)
    free = np.zeros(len(by_form) + 1, bool)
    free[locate(by_form.keys, document.forms.spans(grams.starts, grams.ends))] = True
    free[locate(by_form.keys, index.form_keys[tags])] = False
    unknown = np.flatnonzero(free[:-1])
    prominence = placed["count"] + placed["earliness"] + 2 * placed["in_title"] + placed["alone"]
    rarity = memory.frequencies.idf(memory.others_with(stem_keys[unknown]))
    wordiness = 1 + by_form.spans[unknown].sums(document.stop)
    new = unknown[highest(prominence[unknown] * rarity / wordiness, _NEW_PHRASES)]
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
