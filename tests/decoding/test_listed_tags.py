"""The search for listed tags, on a made-up model whose every text can be scored."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from ringkas.decoding.listed_tags import ListedTags, TagSearch
from ringkas.spec.decoding import Decoding

END, SEPARATOR, VOCAB, ROOM = 0, 1, 6, 16
PHRASES = st.sets(
    st.lists(st.integers(2, VOCAB - 1), min_size=1, max_size=3).map(tuple), max_size=3
)


def after(tokens):
    return log_softmax(np.random.default_rng([1, *tokens, 1]).normal(size=VOCAB))


def guessed(written):
    tokens = list(written)
    while len(tokens) < min(ROOM, len(written) + 4) and END not in tokens:
        tokens.append(int(after(tokens).argmax()))
    return tokens, [after(tokens[:count]) for count in range(len(tokens))]


def search(phrases, room, **settings):
    tags = ListedTags(phrases, SEPARATOR, END)
    return TagSearch(tags, lambda texts: list(map(guessed, texts)), Decoding(**settings), room)


@given(PHRASES.filter(bool))
def test_a_wide_search_finds_every_list_of_distinct_tags_with_its_probability(phrases):
    texts = [
        tuple(itertools.chain(*((*phrase, SEPARATOR) for phrase in chosen)))
        for count in range(1, len(phrases) + 1)
        for chosen in itertools.permutations(phrases, count)
    ]
    whole = [(*x, END) for x in texts if x.count(SEPARATOR) == len(phrases)]
    whole += [(*x[:-1], END) for x in texts]
    expected = {x: sum(after(x[:i])[token] for i, token in enumerate(x)) for x in whole}
    found = search(phrases, ROOM, beam_size=32).beams()
    assert dict(found) == pytest.approx(expected)
    assert found[0][0] == max(whole, key=lambda x: expected[x] / len(x))


def test_samples_are_drawn_among_the_allowed_tokens_at_their_probabilities():
    tags, random = search([[2], [3], [4]], 1, alternatives=64, top_k=2), np.random.default_rng(0)
    firsts = [x[0] for _ in range(20) for x, _ in tags.samples(random, fans_out=False)]
    assert sorted(x for x, _ in tags.samples(random, fans_out=True)) == [(2,), (3,), (4,)]
    probs = np.exp(after([])[2:5])
    probs[probs.argmin()] = 0
    shares = np.bincount(firsts, minlength=5)[2:] / len(firsts)
    assert shares == pytest.approx(probs / probs.sum(), abs=0.04)
