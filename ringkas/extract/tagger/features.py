"""Computes the ranker's features. A saved ranker reads them by name, so names cannot change."""

import numpy as np

from ringkas.extract.candidates import Spans
from ringkas.extract.document import Document
from ringkas.extract.hashing import Floats, Ints, find_sorted, gather
from ringkas.extract.tagger.proposals import Proposals, nesting, position_features
from ringkas.extract.tagger.training_index import TrainingIndex
from ringkas.text.morphology import INFLECTED, name_kind

Features = dict[str, Floats]  # Each [proposals].

_EXACT = ("count", "in_title", "alone", "set_apart")


def features_of(proposals: Proposals, training: TrainingIndex) -> Features:
    document, by_form, by_stem = proposals.document, proposals.by_form, proposals.by_stem
    tag = np.append(proposals.tags, np.full(len(proposals.new), -1))
    exact = find_sorted(by_form.keys, proposals.form_keys)
    loose = find_sorted(by_stem.keys, proposals.stem_keys)
    # One mention of each proposal that has any, as it is spelt or else inflected.
    mention = np.where(exact >= 0, gather(by_form.earliest, exact), gather(by_stem.earliest, loose))
    stated = (exact >= 0) | (loose >= 0)
    spans = by_form.occurrences[mention[stated]]
    place = np.where(stated, np.cumsum(stated) - 1, -1)

    features = {
        **_gather_rows(proposals.scores, tag),
        **_gather_rows(position_features(document, by_stem), loose),
        **_gather_rows(_nested_tag_features(proposals, training), loose),
        **_gather_rows({f"exact_{name}": proposals.positions[name] for name in _EXACT}, exact),
        **_gather_rows(_span_features(document, spans), place),
        **_gather_rows(_word_features(document, spans, training), place),
        **_related_tag_features(proposals, training),
    }
    idf = training.frequencies.idf(training.document_frequency(proposals.stem_keys))
    features |= {
        "idf": idf,
        "tfidf": (features["count"] + 2 * features["in_title"]) * idf,
        "density": features["count"] / max(len(document), 1),
        "length": np.full(len(tag), len(document)),
        "best_match": np.full(len(tag), features["closest"].max(initial=0)),
    }
    for name in ("fragments_count", "last_word_count"):
        features[f"relative_{name}"] = features[name] - features[name].max(initial=0)
    features["ridge_rank"] = np.argsort(np.argsort(-features["ridge"], kind="stable")).astype(float)
    features["expected_tags"] = np.full(len(tag), np.maximum(features["ridge"], 0).sum())
    for name in ("ridge", "tfidf", "centroid", "closest", "word_ridge"):
        features[f"relative_{name}"] = features[name] / features[name].max(initial=1e-9)
    return features


def _gather_rows(columns: Features, places: Ints) -> Features:
    return {name: gather(values, places) for name, values in columns.items()}


def _related_tag_features(proposals: Proposals, training: TrainingIndex) -> Features:
    """Returns features of the known tags that share a proposal's stems, or some of its words."""
    index, scores, keys = training.tags, proposals.scores, proposals.stem_keys
    uses = index.by_stem.totals(training.uses, keys)
    # A word's score is the number of the article's tags that are expected to hold it.
    per_word = np.log1p(100 * (index.by_word.holders @ np.maximum(scores["ridge"], 0)))
    in_text = gather(per_word, find_sorted(index.by_word.keys, proposals.document.stems.words))
    new = proposals.by_form.spans[proposals.new]
    lengths = new.ends - new.starts
    return {
        "family_uses": uses,
        "family_share": np.append(training.uses[proposals.tags], 0 * lengths) / np.maximum(uses, 1),
        "family_ridge": index.by_stem.totals(scores["ridge"], keys),
        "family_hit_rate": index.by_stem.totals(scores["hit_rate"] * (training.uses > 0), keys),
        "word_ridge": np.append(
            (index.by_word.shares @ per_word)[proposals.tags], new.sums(in_text) / lengths
        ),
        "words": np.append(index.lengths[proposals.tags], lengths),
    }


def _nested_tag_features(proposals: Proposals, training: TrainingIndex) -> Features:
    """Returns how often editors choose a phrase one word longer or shorter instead. [by_stem]"""
    rates = proposals.scores["hit_rate"] * (training.uses > 0)
    phrases = proposals.by_stem
    longer, shorter = nesting(phrases, training.tags.by_stem.totals(rates, phrases.keys))
    return {"longer_hit_rate": longer, "shorter_hit_rate": shorter}


def _word_features(document: Document, spans: Spans, training: TrainingIndex) -> Features:
    """Returns the TF-IDF of each span's words, and how often they occur in tags."""
    index, known = training.tags, np.sign(training.uses)
    stems, word, counts = np.unique(document.stems.words, return_inverse=True, return_counts=True)
    articles, content = training.document_frequency(stems), ~document.stop
    idf = training.frequencies.idf(articles)[word] * content
    tfidf = counts[word] * idf
    rate = np.minimum(index.by_word.totals(training.uses, stems) / (articles + 2), 2)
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


def _name_kinds(document: Document, places: Ints) -> Floats:
    kinds = np.full(len(places), -1.0)
    if document.language in INFLECTED:
        capital = document.capital[places]
        kinds[capital] = [name_kind(document.words[i], document.language) for i in places[capital]]
    return kinds


def _span_features(document: Document, spans: Spans) -> Features:
    """Returns what kinds of word each span holds, and what kinds surround it."""
    classes = document.content * 1 if document.classes is None else document.classes
    around = np.append(classes, 0)
    chunk = np.append(document.chunk, -1)
    return {
        "name": spans.sums(document.name) / (spans.ends - spans.starts),
        "first_kind": _name_kinds(document, spans.starts),
        "last_kind": _name_kinds(document, spans.ends - 1),
        "acronym": spans.sums(document.acronym),
        "before_acronym": np.append(document.acronym, False)[spans.ends],
        "stop_words": spans.sums(document.stop),
        "numbers": spans.sums(document.number),
        "hyphens": spans.sums(document.attached),
        "first_class": classes[spans.starts],
        "last_class": classes[spans.ends - 1],
        "class_before": around[spans.starts - 1] * (chunk[spans.starts - 1] == chunk[spans.starts]),
        "class_after": around[spans.ends] * (chunk[spans.ends] == chunk[spans.starts]),
        "letters": document.ends[spans.ends - 1] - document.starts[spans.starts],
    }
