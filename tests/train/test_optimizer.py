import gin
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ringkas.jobs import gin_config, gin_jobs
from ringkas.models.bert import BertConfig
from ringkas.models.network import init_params
from ringkas.models.t5 import T5Config
from ringkas.models.tuning import Tuning, join
from ringkas.train.optimizer import Optimizer, Rates

CONFIG = BertConfig(vocab_size=8, embed_dim=8, num_heads=1, mlp_dim=8, num_encoder_layers=1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Optimizer("adam", weight_decay=0.1), optax.adamw(0.01, weight_decay=0.1)),
        (Optimizer("adafactor"), optax.adafactor(0.01)),
    ],
    ids=["adam", "adafactor"],
)
def test_updates_are_those_of_optax_after_clipping(ours, theirs):
    random = np.random.default_rng(0)
    params = expected = {
        "encoder": {"kernel": jnp.asarray(random.normal(size=(130, 140)), "float32")}
    }
    theirs = optax.chain(optax.clip_by_global_norm(1.0), theirs)
    state, their_state = ours.init(params), theirs.init(params)
    our_update, their_update = jax.jit(ours.update, static_argnums=0), jax.jit(theirs.update)
    for size in (1e-3, 5.0, 1e-2):
        gradients = {
            "encoder": {"kernel": jnp.asarray(random.normal(0, size, (130, 140)), "float32")}
        }
        params, state = our_update(
            CONFIG, params, state, gradients, optax.tree.norm(gradients), Rates(0.01, 0.01)
        )
        updates, their_state = their_update(gradients, their_state, expected)
        expected = optax.apply_updates(expected, updates)
    np.testing.assert_allclose(jax.tree.leaves(params), jax.tree.leaves(expected), atol=1e-6)


def test_the_rate_rises_for_a_tenth_of_the_steps_and_then_falls_evenly():
    rates = [Optimizer(learning_rate=2.0).rates(step, 100).decoder for step in range(1, 101)]
    np.testing.assert_allclose(rates[:10], np.linspace(0.2, 2, 10), rtol=1e-6)
    np.testing.assert_allclose(rates[9:], np.linspace(2, 0, 92)[:-1], rtol=1e-6)


def test_the_bert_recipe_has_the_papers_two_schedules():
    gin_config.parse(["models/indobert_base.gin", "runs/lipkey_bert.gin"], [], [])
    optimizer = Optimizer(**gin.get_bindings(gin_jobs.Optimizer))
    steps = np.array([1, 500, 10_000, 15_000, 20_000, 200_000])
    rates = Rates(*zip(*(optimizer.rates(step, 200_000) for step in steps), strict=True))
    for actual, scale, warmup in ((rates.encoder, 2e-3, 20_000), (rates.decoder, 0.1, 10_000)):
        np.testing.assert_allclose(
            actual, scale * np.minimum(steps**-0.5, steps * warmup**-1.5), 1e-5
        )

    ones = {name: {"bias": jnp.ones(2)} for name in ("encoder", "token_embedder", "decoder")}
    moved, _ = optimizer.update(CONFIG, ones, optimizer.init(ones), ones, 1.0, Rates(0.1, 0.5))
    assert [float(moved[name]["bias"][0]) for name in ones] == pytest.approx(
        [0.9, 0.9, 0.5], abs=1e-4
    )


_T5 = T5Config(
    vocab_size=32,
    embed_dim=32,
    num_heads=2,
    head_dim=8,
    mlp_dim=32,
    num_encoder_layers=1,
    num_decoder_layers=1,
)
_GROUPS, _MARKERS = tuple(_T5.param_groups), (27, 28, 29, 30, 31)
_TUNINGS = {
    "full": Tuning(),
    "frozen encoder": Tuning(("embeddings", "encoder"), markers=_MARKERS),
    "lora": Tuning(_GROUPS, _GROUPS, 4, 2.0, _MARKERS),
}


@pytest.fixture(scope="module")
def copying():
    """Random weights, and a function for their loss at copying four texts, with its gradient."""
    network, tokens = _T5.build(), np.random.default_rng(0).integers(1, 32, (4, 7))

    def loss(params):
        read = tokens, tokens > 0, tokens[:, :-1], np.tile(np.arange(6), (4, 1))
        logits = network.apply({"params": params}, *read)
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    params = jax.jit(init_params, static_argnums=0)(network, jax.random.key(0))
    return params, jax.jit(jax.value_and_grad(loss))


_SLOW = [pytest.param(way, marks=pytest.mark.large) for way in ("full", "frozen encoder")]


@pytest.fixture(scope="module", params=["lora", *_SLOW])
def tuned(request, copying):
    """The parameters that a way of tuning trains, and a function for their loss and gradient.

    The network's own gradient is compiled once for all the ways.
    """
    (params, loss_and_gradient), tuning = copying, _TUNINGS[request.param]
    trained, frozen = tuning.split(_T5, params)
    adapters = jax.jit(tuning.init_adapters, static_argnums=0)(_T5, jax.random.key(1))
    merge = jax.jit(lambda trained: tuning.merge(_T5, trained, frozen))
    pull_back = jax.jit(lambda trained, gradient: jax.vjp(merge, trained)[1](gradient)[0])

    def measure(trained):
        loss, gradient = loss_and_gradient(merge(trained))
        return float(loss), pull_back(trained, gradient)

    return join(trained, adapters), measure


@pytest.mark.parametrize("name", ["adam", "adafactor"])
def test_each_optimizer_learns_in_each_way_of_tuning(tuned, name):
    (params, measure), optimizer = tuned, Optimizer(name)

    @jax.jit
    def update(params, state, gradient):
        norm = optax.tree.norm(gradient)
        return optimizer.update(_T5, params, state, gradient, norm, Rates(0.01, 0.01))

    state, losses = jax.jit(optimizer.init)(params), []
    for _ in range(60):
        loss, gradient = measure(params)
        params, state = update(params, state, gradient)
        losses.append(loss)
    assert losses[-1] < 0.1 * losses[0]
