import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ringkas.train.optimizer import Optimizer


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
    params = expected = {"kernel": jnp.asarray(random.normal(size=(130, 140)), jnp.float32)}
    theirs = optax.chain(optax.clip_by_global_norm(1.0), theirs)
    state, their_state = ours.init(params), theirs.init(params)
    for size in (1e-3, 5.0, 1e-2):
        gradients = {"kernel": jnp.asarray(random.normal(0, size, (130, 140)), jnp.float32)}
        params, state = ours.update(params, state, gradients, optax.tree.norm(gradients), 0.01)
        updates, their_state = theirs.update(gradients, their_state, expected)
        expected = optax.apply_updates(expected, updates)
    np.testing.assert_allclose(params["kernel"], expected["kernel"], atol=1e-6)


def test_the_rate_rises_for_a_tenth_of_the_steps_and_then_falls_evenly():
    rates = Optimizer(learning_rate=2.0).rate(jnp.arange(1, 101), 100)
    np.testing.assert_allclose(rates[:10], np.linspace(0.2, 2, 10), rtol=1e-6)
    np.testing.assert_allclose(rates[9:], np.linspace(2, 0, 92)[:-1], rtol=1e-6)
