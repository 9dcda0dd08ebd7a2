"""Following an engine's guesses must give what asking it for each token would."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from ringkas.decoding.listed_tags import ListedTags
from ringkas.spec.decoding import Decoding

END, SEPARATOR, VOCAB, ROOM = 0, 1, 6, 14
PHRASES = st.sets(
    st.lists(st.integers(2, VOCAB - 1), min_size=1, max_size=3).map(tuple), max_size=4
)


def after(tokens):
    return log_softmax(np.random.default_rng([1, *tokens, 1]).normal(size=VOCAB))


def guess(written):
    tokens = list(written)
    while len(tokens) < min(ROOM, len(written) + 4) and END not in tokens:
        tokens.append(int(after(tokens).argmax()))
    return tokens, [after(tokens[:count]) for count in range(len(tokens))]


@given(PHRASES.filter(bool))
def test_it_takes_the_likeliest_token_that_leads_to_a_list_of_distinct_tags(phrases):
    texts = [
        [*itertools.chain(*((*phrase, SEPARATOR) for phrase in chosen))]
        for count in range(1, len(phrases) + 1)
        for chosen in itertools.permutations(phrases, count)
    ]
    whole = [[*x, END] for x in texts if x.count(SEPARATOR) == len(phrases)]
    whole += [[*x[:-1], END] for x in texts]
    expected = []
    while END not in expected and len(expected) < ROOM:
        allowed = {x[len(expected)] for x in whole if x[: len(expected)] == expected}
        expected.append(max(allowed, key=after(expected).__getitem__))
    log_prob = sum(after(expected[:i])[token] for i, token in enumerate(expected))
    found = ListedTags(phrases, SEPARATOR, END).write(guess, Decoding(), ROOM, None)
    assert found == [(expected, pytest.approx(log_prob))]


def test_samples_are_drawn_among_the_allowed_tokens_at_their_probabilities():
    tags, how = ListedTags([[2], [3], [4]], SEPARATOR, END), Decoding(alternatives=64, top_k=2)
    random = np.random.default_rng(0)
    firsts = [x[0] for _ in range(20) for x, _ in tags.write(guess, how, 1, random)]
    probs = np.exp(after([])[2:5])
    probs[probs.argmin()] = 0
    shares = np.bincount(firsts, minlength=5)[2:] / len(firsts)
    assert shares == pytest.approx(probs / probs.sum(), abs=0.04)
