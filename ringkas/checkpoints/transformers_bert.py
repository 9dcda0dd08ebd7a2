"""How transformers stores BERT: alone, or as the encoder of an `EncoderDecoderModel`."""

import re
from typing import Any

import numpy as np

from ringkas.checkpoints import transformers_bart
from ringkas.checkpoints.tensors import (
    Tensors,
    drop_tied_copies,
    our_activation,
    their_activation,
    weights_and_biases,
)
from ringkas.errors import UserError
from ringkas.models.bert import BertConfig

_SHARED = "encoder.embeddings.word_embeddings.weight"
_COPIES = ("decoder.model.decoder.embed_tokens.weight", "decoder.lm_head.weight")
# The heads of pretraining, and constants.
_UNUSED = re.compile(r"encoder\.(cls\.|pooler\.|embeddings\.(position|token_type)_ids)")
# Our config's fields, and their keys in the encoder's config.
KEYS = {
    "vocab_size": "vocab_size",
    "embed_dim": "hidden_size",
    "num_heads": "num_attention_heads",
    "mlp_dim": "intermediate_size",
    "num_encoder_layers": "num_hidden_layers",
    "max_positions": "max_position_embeddings",
    "token_types": "type_vocab_size",
    "norm_epsilon": "layer_norm_eps",
}
_IN_LAYER = {
    "attention/query": "attention.self.query",
    "attention/key": "attention.self.key",
    "attention/value": "attention.self.value",
    "attention/out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "mlp_norm": "output.LayerNorm",
}


def read_config(theirs: dict[str, Any]) -> BertConfig:
    """Returns a config with no decoder layers for a plain BERT."""
    encoder = theirs.get("encoder", theirs)
    sizes = {"num_decoder_layers": 0, "decoder_heads": encoder["num_attention_heads"]}
    if decoder := theirs.get("decoder"):
        if (encoder["model_type"], decoder["model_type"]) != ("bert", "mbart"):
            raise UserError("Of encoder-decoder models, only BERT under mBART's decoder is read.")
        sizes = {
            "num_decoder_layers": decoder["decoder_layers"],
            "decoder_heads": decoder["decoder_attention_heads"],
            "decoder_mlp_dim": decoder["decoder_ffn_dim"],
        }
    return BertConfig(
        **read_sizes(encoder),
        activation=our_activation(encoder.get("hidden_act", "gelu")),
        **sizes,
    )


def read_sizes(theirs: dict[str, Any]) -> dict[str, Any]:
    if (kind := theirs.get("position_embedding_type", "absolute")) != "absolute":
        raise UserError(f"The model's position_embedding_type is {kind}, and must be absolute.")
    given = {"type_vocab_size": 2, "layer_norm_eps": 1e-12} | theirs
    return {field: given[key] for field, key in KEYS.items()}


def write_config(config: BertConfig) -> dict[str, Any]:
    decoder = transformers_bart.write_config(config.as_mbart())
    return {
        "model_type": "encoder-decoder",
        "architectures": ["EncoderDecoderModel"],
        "encoder": {
            "model_type": "bert",
            **{key: getattr(config, field) for field, key in KEYS.items()},
            "hidden_act": their_activation(config.activation),
        },
        "decoder": {
            **decoder,
            "architectures": None,
            "encoder_layers": config.num_decoder_layers,  # It sizes transformers' cache.
            "is_decoder": True,
            "add_cross_attention": True,
        },
    }


def after_import(config: BertConfig, tensors: Tensors) -> tuple[BertConfig, Tensors]:
    """Gives a plain BERT's tensors the names that they have in an `EncoderDecoderModel`."""
    named = {}
    for name, tensor in with_modern_names(tensors).items():
        name = name if config.num_decoder_layers else f"encoder.{name.removeprefix('bert.')}"
        if not _UNUSED.match(name):
            named[name] = tensor
    return config, drop_tied_copies(named, _SHARED, _COPIES)


def with_modern_names(tensors: Tensors) -> Tensors:
    """Old files say `gamma` and `beta`."""
    return {
        name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor
        for name, tensor in tensors.items()
    }


def before_export(config: BertConfig, tensors: Tensors) -> Tensors:
    """Adds the tied copies, and a pooler, which transformers expects but does not use here."""
    zeros = np.zeros((config.embed_dim, config.embed_dim), np.float32)
    pooler = {"encoder.pooler.dense.weight": zeros, "encoder.pooler.dense.bias": zeros[0]}
    return tensors | pooler | dict.fromkeys(_COPIES, tensors[_SHARED])


def tensor_names(config: BertConfig) -> dict[str, str]:
    found = stack_tensor_names("encoder", "encoder", config.num_encoder_layers)
    if config.num_decoder_layers:
        decoder = config.stacks()[1]
        found |= transformers_bart.stack_tensor_names("decoder", "decoder.model.decoder", decoder)
    return found


def stack_tensor_names(ours: str, theirs: str, layers: int) -> dict[str, str]:
    modules = {"input_norm": "embeddings.LayerNorm"}
    for layer in range(layers):
        modules |= {
            f"layers_{layer}/{k}": f"encoder.layer.{layer}.{v}" for k, v in _IN_LAYER.items()
        }
    return {
        "token_embedder/embedding": f"{theirs}.embeddings.word_embeddings.weight",
        f"{ours}/positions/embedding": f"{theirs}.embeddings.position_embeddings.weight",
        f"{ours}/token_types/embedding": f"{theirs}.embeddings.token_type_embeddings.weight",
        **weights_and_biases(ours, theirs, modules),
    }
