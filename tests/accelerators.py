"""An accelerator's training step, as far as a CPU can run it."""

import contextlib
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from ringkas.devices.partitioning import make_mesh
from ringkas.models.t5 import T5Config
from ringkas.train.batches import Example, make_batch
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training
from ringkas.train.shapes import Shape
from ringkas.train.step import Trainer
from ringkas.vocabulary.base import ByteVocabulary
from tests.made_params import random_params

CONFIG = T5Config(
    vocab_size=264,
    embed_dim=32,
    num_heads=2,
    head_dim=64,
    mlp_dim=48,
    num_encoder_layers=1,
    num_decoder_layers=1,
)
_LENGTHS = (32, 16), (20, 3), (9, 11), (2, 5)


@contextlib.contextmanager
def cudnn_stand_in(spoil=lambda bias: bias):
    """Puts JAX's reference attention in cuDNN's place. Yields the mock, which counts its calls.

    cuDNN leaves the padding of its output and gradients undefined, so here they are NaN.
    """
    reference = jax.nn.dot_product_attention

    def attend(q, k, v, *, bias, implementation, **given):
        assert implementation == "cudnn"
        queries, keys = (
            (jnp.arange(x.shape[1]) < given[name][:, None])[..., None, None]
            for x, name in ((q, "query_seq_lengths"), (k, "key_value_seq_lengths"))
        )
        operands = map(_undefined_gradient, (q, k, v), (queries, keys, keys))
        output = reference(*operands, bias=None if bias is None else spoil(bias), **given)
        return jnp.where(queries, output, jnp.nan)

    with mock.patch.object(jax.nn, "dot_product_attention", side_effect=attend) as patched:
        yield patched


@jax.custom_vjp
def _undefined_gradient(x, is_real):
    return x


_undefined_gradient.defvjp(
    lambda x, is_real: (x, is_real), lambda is_real, g: (jnp.where(is_real, g, jnp.nan), None)
)


def trainer_for(backend, partitions=1, remat=False):
    training = Training(2, batch_size=len(_LENGTHS), dropout_rate=0.1)
    return Trainer(CONFIG.build(backend, remat), Optimizer(), training, 2, make_mesh(partitions))


def first_step(trainer):
    """Returns the loss and the gradient's norm for four articles of unequal lengths."""
    vocabulary, random = ByteVocabulary(), np.random.default_rng(0)
    marker, end = vocabulary.target_marker_ids["summary"], vocabulary.end_id
    examples = [
        Example(random.integers(9, 99, source), np.r_[marker, 9 : 7 + target, end], (), number)
        for number, (source, target) in enumerate(_LENGTHS)
    ]
    size = len(examples) // trainer.mesh.shape["data"]
    rows = [examples[start : start + size] for start in range(0, len(examples), size)]
    batch = make_batch(rows, Shape.full(1, size, 32, 16), vocabulary)
    _, metrics = trainer.step(trainer.initial_state(random_params(CONFIG)), batch, 1)
    return [float(metrics["loss"]), float(metrics["gradient_norm"])]
