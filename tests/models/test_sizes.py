"""The model files' networks, built without weights."""

import dataclasses
import re
from functools import partial

import gin
import jax
import pytest
import torch
import transformers

from ringkas.checkpoints.transformers_weights import LAYOUTS
from ringkas.jobs import gin_config, gin_jobs
from ringkas.models.network import param_shapes
from tests.made_models import bert_with_decoder


def t5(vocab_size, d_model, d_ff, num_heads, num_layers, num_decoder_layers):
    config = transformers.MT5Config(**locals())
    model = transformers.MT5ForConditionalGeneration(config)
    model.lm_head.weight = torch.nn.Parameter(torch.empty(vocab_size, d_model))  # It is untied.
    return model


def bert(vocab_size, encoder_layers, decoder_layers):
    encoder = transformers.BertConfig(vocab_size=vocab_size, num_hidden_layers=encoder_layers)
    decoder = transformers.MBartConfig(
        vocab_size=vocab_size,
        d_model=768,
        max_position_embeddings=512,
        is_decoder=True,
        decoder_layers=decoder_layers,
        decoder_attention_heads=8,
        decoder_ffn_dim=2048,
    )
    return bert_with_decoder(encoder, decoder)


def mbart(vocab_size, encoder_layers, decoder_layers):
    return transformers.MBartForConditionalGeneration(transformers.MBartConfig(**locals()))


@pytest.mark.parametrize(
    ("name", "theirs", "layers", "millions"),
    [
        ("mt5_small", partial(t5, 250112, 512, 1024, 6), (8, 8), 300),
        ("mt5_base", partial(t5, 250112, 768, 2048, 12), (12, 12), 582),
        ("flan_t5_base", partial(t5, 32128, 768, 2048, 12), (12, 12), 248),
        ("mbart_large_50", partial(mbart, 250054), (12, 12), 611),
        ("indobert_base", partial(bert, 31923), (12, 6), 158),
        ("mbert_base", partial(bert, 119547), (12, 6), 225),
    ],
)
def test_parameter_counts_are_those_of_transformers(name, theirs, layers, millions):
    gin_config.parse([f"models/{name}.gin"], [], [])
    config = gin.get_bindings(gin_jobs.Model)["config"]
    assert (config.num_encoder_layers, config.num_decoder_layers) == layers
    # A stack's layers are alike, and each takes time to trace.
    shallow = dataclasses.replace(config, num_encoder_layers=1, num_decoder_layers=1)
    ours = sum(leaf.size for leaf in jax.tree.leaves(param_shapes(shallow.build())))
    with torch.device("meta"):
        assert ours == theirs(1, 1).num_parameters()
        assert round(theirs(*layers).num_parameters() / 1e6) == millions


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("xlm_roberta_base", 278),
        ("mbert_masked", 178),
        ("indobert_masked", 111),
        ("smollm2_135m", 135),
        ("qwen3_0_6b", 596),
        ("qwen3_1_7b", 1721),
        ("gemma3_270m", 268),
        ("gemma3_1b", 1000),
        ("t5gemma2_270m", 368),
    ],
)
def test_the_published_sizes_come_out_of_transformers_and_of_ours(name, millions):
    gin_config.parse([f"models/{name}.gin"], [], [])
    config = gin.get_bindings(gin_jobs.Model)["config"]

    def theirs(config):
        written = LAYOUTS[config.family].write_config(config)
        kind = getattr(transformers, written["architectures"][0])
        with torch.device("meta"):
            named = kind(transformers.AutoConfig.for_model(**written)).named_parameters()
        return sum(x.numel() for name, x in named if not re.search("vision|modal|eoi", name))

    layers = {"num_encoder_layers": min(config.num_encoder_layers, 1), "num_decoder_layers": 1}
    shallow = dataclasses.replace(config, **layers)
    assert theirs(shallow) == sum(x.size for x in jax.tree.leaves(param_shapes(shallow.build())))
    assert round(theirs(config) / 1e6) == millions
