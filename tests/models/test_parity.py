"""Our networks and search beside transformers', on the same weights."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
import transformers
from flax import traverse_util

from ringkas.checkpoints import transformers_t5
from ringkas.checkpoints.pretrained import load_pretrained
from ringkas.models.generation import encode, generate
from ringkas.models.pretrained_vocabulary import load_vocabulary
from ringkas.models.search import Decoding
from tests.made import sample_articles, tiny_mt5

FLAN = "google/flan-t5-small"


@functools.cache
def both(name):
    config, params = load_pretrained(name)
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32).eval()
    return config.build(), jax.device_put(params), theirs


def padded(rows):
    batch = np.zeros((len(rows), max(map(len, rows))), np.int32)
    for line, row in zip(batch, rows, strict=True):
        line[: len(row)] = row
    return batch


def english(name, field, count, prompt=""):
    vocabulary = load_vocabulary(name)
    texts = [getattr(a, field) for a in sample_articles("test") if a.language == "en"][:count]
    return padded([[*vocabulary.encode(prompt + text), 1] for text in texts])


def our_logits(network, params, source, target):
    shifted = jnp.pad(target, ((0, 0), (1, 0)))[:, :-1]
    positions = jnp.broadcast_to(jnp.arange(target.shape[1]), target.shape)
    return network.apply({"params": params}, source, source != 0, shifted, positions)


def their_output(model, source, target):
    source, target = torch.tensor(source).long(), torch.tensor(target).long()
    return model(source, source != 0, labels=target.masked_fill(target == 0, -100))


def assert_same_generation(name, source, decoding, max_length, prefix=(0,), banned=()):
    network, params, model = both(name)
    prefixes = np.tile(prefix, (len(source), 1))
    ours = generate(
        network,
        params,
        encode(network, params, source, source != 0),
        prefixes,
        np.isin(np.arange(network.config.vocab_size), banned),
        max_length=max_length,
        end_id=1,
        decoding=decoding,
    )
    theirs = model.generate(
        torch.tensor(source).long(),
        attention_mask=torch.tensor(source != 0),
        decoder_input_ids=torch.tensor(prefixes),
        max_new_tokens=max_length,
        min_new_tokens=decoding.min_length,
        num_beams=decoding.beam_size,
        length_penalty=decoding.length_penalty,
        no_repeat_ngram_size=decoding.no_repeat_ngram,
        early_stopping=decoding.early_stopping,
        suppress_tokens=list(banned) or None,
    )[:, len(prefix) :]

    def texts(rows):
        return [row[: [*row, 1].index(1)] for row in rows.tolist()]

    assert texts(ours) == texts(theirs)
    assert any(texts(ours))


@pytest.mark.parametrize("name", [FLAN, "google-t5/t5-small"])
def test_pretrained_logits_match(name):
    network, params, model = both(name)
    source, target = english(name, "article", 2), english(name, "summary", 2)
    ours = jax.jit(functools.partial(our_logits, network))(params, source, target)
    with torch.no_grad():
        theirs = their_output(model, source, target).logits.numpy()
    assert np.abs(ours - theirs)[target != 0].max() < 1e-3


@pytest.mark.parametrize("tied", [False, True])
def test_gradients_match_on_a_tiny_mt5(tmp_path, tied):
    network, params, model = both(tiny_mt5(tmp_path, tied=tied))
    assert network.config.tie_embeddings == tied
    random = np.random.default_rng(0)
    # Longer than the farthest relative position, and with padding on both sides.
    source = padded([random.integers(2, 60, length) for length in (150, 9)])
    target = padded([random.integers(2, 60, length) for length in (5, 140)])

    def loss(params):
        logits = our_logits(network, params, source, target)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, target)
        return losses.mean(where=target != 0)

    ours = traverse_util.flatten_dict(jax.jit(jax.grad(loss))(params), sep="/")
    their_output(model, source, target).loss.backward()
    theirs = dict(model.named_parameters())
    places = transformers_t5.places(network.config)
    assert len(ours) == len(theirs)
    for path, (name, transposed) in places.items():
        expected = theirs[name].grad.numpy()
        actual = ours[path].T if transposed else ours[path]
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "decoding", [Decoding(beam_size=1, no_repeat_ngram=0), Decoding()], ids=["greedy", "beam"]
)
def test_generation_matches_on_real_text(decoding):
    assert_same_generation(FLAN, english(FLAN, "article", 4, "summarize: "), decoding, 48)


@pytest.fixture(scope="module")
def restless(tmp_path_factory):
    """A random model with so few tokens that its beams often end and repeat themselves."""
    return tiny_mt5(tmp_path_factory.mktemp("restless"), vocab_size=12)


@pytest.mark.parametrize(
    "decoding",
    [
        Decoding(beam_size=1, no_repeat_ngram=2, min_length=5),
        Decoding(beam_size=3, no_repeat_ngram=0, length_penalty=2.0),
        Decoding(beam_size=4, no_repeat_ngram=3, length_penalty=0.0, min_length=4),
        Decoding(beam_size=3, early_stopping=True),
        Decoding(beam_size=2, no_repeat_ngram=1),
    ],
    ids=repr,
)
def test_search_settings_mean_what_they_do_in_transformers(restless, decoding):
    random = np.random.default_rng(1)
    source = padded([random.integers(2, 12, random.integers(1, 9)) for _ in range(48)])
    assert_same_generation(restless, source, decoding, 14, prefix=(0, 11), banned=(0, 2))
