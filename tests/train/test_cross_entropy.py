import jax
import numpy as np
import optax
import pytest

from ringkas.devices.backend import Backend
from ringkas.devices.cpu import CpuBackend
from ringkas.models.t5 import T5Config
from ringkas.models.tuning import Tuning
from ringkas.train.loss import cross_entropy

SIZES = {"embed_dim": 8, "num_heads": 1, "head_dim": 8, "mlp_dim": 8}
LAYERS = {"num_encoder_layers": 1, "num_decoder_layers": 1}


def case(vocab, batch, length, tied=False):
    network = T5Config(vocab_size=vocab, tie_embeddings=tied, **SIZES, **LAYERS).build()
    random = np.random.default_rng(0)
    matrix = random.normal(size=(vocab, 8)).astype(np.float32)
    decoded = random.normal(size=(batch, length, 8)).astype(np.float32)
    labels = random.integers(vocab, size=(batch, length))

    def ours(matrix, decoded, weights):
        output = {} if tied else {"logits_dense": {"kernel": matrix.T}}
        params = {"token_embedder": {"embedding": matrix}, "decoder": output}
        return 3 * cross_entropy(params, network, decoded, labels, weights, 0.1)[0]

    def plain(matrix, decoded, weights):
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, vocab), 0.1)
        return 3 * (optax.softmax_cross_entropy(decoded @ matrix.T, wanted) * weights).sum()

    return [jax.jit(jax.value_and_grad(f, (0, 1))) for f in (ours, plain)], matrix, decoded


@pytest.mark.parametrize(("most", "tied"), [(10_000, False), (10_000, True), (2**25, True)])
def test_chunks_give_the_plain_loss_and_gradients(monkeypatch, most, tied):
    monkeypatch.setattr(CpuBackend, "max_logits", most)
    (ours, plain), *inputs = case(4096, 2, 7, tied)
    random = np.random.default_rng(1)
    for real in (1, 9, 14):
        weights = (random.permutation(14) < real).reshape(2, 7) * random.random((2, 7)) / real
        results = (jax.tree.leaves(each(*inputs, weights)) for each in (ours, plain))
        for actual, expected in zip(*results, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_chunks_train_the_markers_of_frozen_tied_embeddings(monkeypatch, dtype):
    config = T5Config(vocab_size=4096, tie_embeddings=True, **SIZES, **LAYERS)
    tuning = Tuning(frozen=("embeddings",), markers=(4001, 4003))
    random = np.random.default_rng(0)
    frozen = {"token_embedder": {"embedding": random.normal(size=(4096, 8)).astype(np.float32)}}
    decoded, labels = (
        random.normal(size=(1, 4, 8)).astype(np.float32),
        np.array([[4001, 5, 4003, 7]]),
    )

    def loss(trained):
        params = tuning.with_adapters(config, trained, frozen)
        network = config.build(Backend(dtype, dtype))
        return cross_entropy(params, network, decoded, labels, np.ones((1, 4)), 0.0)[0]

    def gradient(most):
        monkeypatch.setattr(Backend, "max_logits", most)
        trained = tuning.init_adapters(config, jax.random.key(0))
        return jax.tree.leaves(jax.jit(jax.grad(lambda x: loss(x)))(trained))

    np.testing.assert_allclose(gradient(10_000), gradient(2**25), atol=0.02)


def test_a_step_never_holds_all_the_logits_of_a_large_vocabulary():
    (ours, _), *inputs = case(250_112, 1, 1600)
    program = ours.lower(*inputs, np.ones((1, 1600), np.float32)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 16 * 100 * 250_112 * 4 / 3
