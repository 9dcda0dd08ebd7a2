"""What must hold for a model whose source and targets meet in one softmax."""

import jax
import numpy as np
import optax
import pytest

from ringkas.devices.attention import Tier
from ringkas.models import Gemma3Config, MaskedLMConfig, T5Gemma2Config
from ringkas.train.batches import NO_LOSS, make_batch
from ringkas.train.loss import microbatch_loss
from ringkas.train.shapes import Shape
from ringkas.train.utilisation import step_flops
from ringkas.vocabulary.base import ByteVocabulary
from tests.made_params import random_params
from tests.train.test_loss import ARTICLES, FIELDS, example

_SIZES = {"vocab_size": 264, "embed_dim": 32, "num_heads": 4, "mlp_dim": 48, "max_positions": 128}
_GEMMA = {"num_kv_heads": 2, "head_dim": 8, "sliding_window": 7, "layer_pattern": "LG", **_SIZES}
CONFIGS = (
    MaskedLMConfig(**_SIZES, num_decoder_layers=2),
    Gemma3Config(**_GEMMA, num_decoder_layers=2),
    T5Gemma2Config(**_GEMMA, num_encoder_layers=2, num_decoder_layers=2),
)


def packed(vocabulary):
    """Three articles in two tiers, each with all its targets."""
    examples = sorted((example(x, FIELDS) for x in ARTICLES), key=lambda x: -len(x.source))
    shape = Shape(1, 88, 104, (Tier(2, 32), Tier(1, 24)), 48)
    return examples, make_batch([examples], shape, vocabulary)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.family)
def test_a_targets_loss_is_the_same_alone_as_packed_beside_other_articles_and_targets(config):
    network, params, vocabulary = config.build(), random_params(config), ByteVocabulary()
    vocabulary.continues_source = config.is_causal
    examples, batch = packed(vocabulary)
    rows = jax.tree.map(lambda x: x[0], batch)
    _, losses = jax.jit(microbatch_loss, static_argnums=1)(params, network, rows, rows.groups)

    logits_of, alone = jax.jit(network.apply), []
    for each in examples:
        source, first = vocabulary.decoder_start(each.source)
        source = np.pad(source, (0, 40 - len(source)))[None]
        for target in vocabulary.split_targets(each.targets.tolist()):
            read = np.pad([first, *target[:-1]], (0, 24 - len(target)))[None]
            logits = logits_of({"params": params}, source, source > 0, read, np.arange(24)[None])
            logits, labels = logits[0, 1 : len(target)], np.array(target[1:])
            alone.extend(optax.softmax_cross_entropy_with_integer_labels(logits, labels))
    np.testing.assert_allclose(losses[rows.groups != NO_LOSS], alone, rtol=1e-4, atol=1e-4)


def test_a_decoder_only_step_counts_every_token_in_its_layers_and_only_targets_in_its_head():
    _, batch = packed(ByteVocabulary())
    sources, targets = batch.source_packing.lengths, batch.target_packing.lengths
    in_layer = 2 * 32 * 32 + 2 * 32 * 16 + 3 * 32 * 48
    pairs = (
        (sources * sources / 2 + sources * targets).sum() + batch.positions.sum() + targets.sum()
    )
    layers = 2 * (in_layer * (sources + targets).sum() + 2 * 32 * pairs)
    assert step_flops(CONFIGS[1], batch) == pytest.approx(6 * (layers + 32 * 264 * targets.sum()))
