"""How a text mentions each of its phrases."""

import numpy as np

from ringkas.extract.candidates import Candidates, Spans, content_words, nominal_words
from ringkas.extract.document import Document
from ringkas.extract.keys import Floats, Mask


def placement(document: Document, phrases: Candidates) -> dict[str, Floats]:
    """How often and where each phrase occurs, and whether it is part of a longer one."""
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
    parted = np.concatenate([[True], ~joined, [True]])
    opens, closes = ~from_left[spans.starts], ~from_right[spans.ends]
    return {
        "count": counts.astype(np.float64),
        "in_title": total(body < 0),
        "earliness": total(1 / (1 + np.maximum(body, 0) / 30)),
        "first": 1 / (1 + first_in_body),
        "last": last / max(len(document), 1),
        "opens": total(opens) / counts,
        "closes": total(closes) / counts,
        "alone": total(opens & closes),
        "set_apart": total(parted[spans.starts] & parted[spans.ends]),
        "nested": nesting(phrases, counts.astype(np.float64))[0] / counts,
        "capital": total(document.capital[spans.starts] & document.capital[spans.ends - 1])
        / counts,
    }


def shape(document: Document, spans: Spans) -> dict[str, Floats]:
    """What each span is made of, and what surrounds it."""
    classes = content_words(document) * 1 if document.classes is None else document.classes
    around = np.append(classes, 0)
    chunk = np.append(document.chunk, -1)
    return {
        "acronym": spans.sums(document.acronym),
        "before_acronym": np.append(document.acronym, False)[spans.ends],
        "stop_words": spans.sums(document.stop),
        "numbers": spans.sums(document.number),
        "hyphens": spans.sums(document.glued),
        "first_class": classes[spans.starts],
        "last_class": classes[spans.ends - 1],
        "class_before": around[spans.starts - 1] * (chunk[spans.starts - 1] == chunk[spans.starts]),
        "class_after": around[spans.ends] * (chunk[spans.ends] == chunk[spans.starts]),
        "letters": document.ends[spans.ends - 1] - document.starts[spans.starts],
    }


def nesting(phrases: Candidates, values: Floats) -> tuple[Floats, Floats]:
    """The highest value among each phrase's extensions by one word, and among its shortenings."""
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
