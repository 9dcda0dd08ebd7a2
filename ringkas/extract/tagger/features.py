"""What the ranker knows of each option. A saved ranker reads its features by name."""

import numpy as np

from ringkas.extract.candidates import Spans
from ringkas.extract.document import Document
from ringkas.extract.keys import Floats, Ints, locate, pick
from ringkas.extract.tagger.memory import Memory
from ringkas.extract.tagger.mentions import nesting, placement, shape
from ringkas.extract.tagger.options import Options

Features = dict[str, Floats]  # Each [options].

_EXACT = ("count", "in_title", "alone", "set_apart")


def features_of(options: Options, memory: Memory) -> Features:
    document, by_form, by_stem = options.document, options.by_form, options.by_stem
    tag = np.append(options.tags, np.full(len(options.new), -1))
    exact, loose = locate(by_form.keys, options.form_keys), locate(by_stem.keys, options.stem_keys)
    # One mention of each option that has any, as it is spelt or else inflected.
    mention = np.where(exact >= 0, pick(by_form.earliest, exact), pick(by_stem.earliest, loose))
    stated = (exact >= 0) | (loose >= 0)
    spans = by_form.occurrences[mention[stated]]
    place = np.where(stated, np.cumsum(stated) - 1, -1)

    features = {
        **_at(options.scores, tag),
        **_at(placement(document, by_stem) | _rivals(options, memory), loose),
        **_at({f"exact_{name}": options.placement[name] for name in _EXACT}, exact),
        **_at(shape(document, spans) | _wording(document, spans, memory), place),
        **_relatives(options, memory),
    }
    idf = memory.frequencies.idf(memory.others_with(options.stem_keys))
    features |= {
        "idf": idf,
        "tfidf": (features["count"] + 2 * features["in_title"]) * idf,
        "density": features["count"] / max(len(document), 1),
        "length": np.full(len(tag), len(document)),
        "best_match": np.full(len(tag), features["closest"].max(initial=0)),
    }
    for name in ("ridge", "tfidf", "centroid", "closest", "word_ridge"):
        features[f"relative_{name}"] = features[name] / features[name].max(initial=1e-9)
    return features


def _at(columns: Features, places: Ints) -> Features:
    return {name: pick(values, places) for name, values in columns.items()}


def _relatives(options: Options, memory: Memory) -> Features:
    """What is known of the tags that share an option's stems, or some of its words."""
    index, scores, keys = memory.tags, options.scores, options.stem_keys
    uses = index.by_stem.totals(memory.uses, keys)
    # A word's score is the number of the article's tags that are expected to hold it.
    per_word = np.log1p(100 * (index.by_word.holders @ np.maximum(scores["ridge"], 0)))
    in_text = pick(per_word, locate(index.by_word.keys, options.document.stems.words))
    new = options.by_form.spans[options.new]
    lengths = new.ends - new.starts
    return {
        "family_uses": uses,
        "family_share": np.append(memory.uses[options.tags], 0 * lengths) / np.maximum(uses, 1),
        "family_ridge": index.by_stem.totals(scores["ridge"], keys),
        "family_hit_rate": index.by_stem.totals(scores["hit_rate"] * (memory.uses > 0), keys),
        "word_ridge": np.append(
            (index.by_word.shares @ per_word)[options.tags], new.sums(in_text) / lengths
        ),
        "words": np.append(index.lengths[options.tags], lengths),
    }


def _rivals(options: Options, memory: Memory) -> Features:
    """How often editors choose a phrase one word longer or shorter instead. [by_stem]"""
    rates = options.scores["hit_rate"] * (memory.uses > 0)
    longer, shorter = nesting(
        options.by_stem, memory.tags.by_stem.totals(rates, options.by_stem.keys)
    )
    return {"longer_hit_rate": longer, "shorter_hit_rate": shorter}


def _wording(document: Document, spans: Spans, memory: Memory) -> Features:
    """How weighty a span's words are in the text, and how typical of tags."""
    index, known = memory.tags, np.sign(memory.uses)
    stems, word, counts = np.unique(document.stems.words, return_inverse=True, return_counts=True)
    articles, content = memory.others_with(stems), ~document.stop
    idf = memory.frequencies.idf(articles)[word] * content
    tfidf = counts[word] * idf
    rate = np.minimum(index.by_word.totals(memory.uses, stems) / (articles + 2), 2)
    holders = index.by_word.totals(known, stems)
    in_title = np.isin(word, word[: document.title_length])
    lengths = spans.ends - spans.starts
    features = {
        "word_rate": spans.sums(rate[word] * content) / lengths,
        "word_tfidf": spans.sums(tfidf) / lengths / tfidf.max(initial=1e-9),
        "word_title": spans.sums(in_title) / lengths,
    }
    for side, lookup, edge in (
        ("first", index.by_first, spans.starts),
        ("last", index.by_last, spans.ends - 1),
    ):
        tags = lookup.totals(known, stems)
        features[f"{side}_idf"] = idf[edge]
        features[f"{side}_rate"] = ((tags + 0.1) / (articles + 2))[word[edge]]
        features[f"{side}_share"] = ((tags + 0.5) / (holders + 1))[word[edge]]
    return features
