"""Writes a T5 or BART network in CTranslate2's format, with int8 weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ctranslate2 import specs
from etils import epath

from ringkas.errors import UserError
from ringkas.models import BartConfig, T5Config
from ringkas.models.network import NetworkConfig, Params
from ringkas.models.transformer import StackConfig
from ringkas.vocabulary.base import Vocabulary

_ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "gelu": specs.Activation.GELUTanh,
    "exact_gelu": specs.Activation.GELU,
    "silu": specs.Activation.SWISH,
}
_STACKS = specs.TransformerEncoderSpec, specs.TransformerDecoderSpec


def check_family(config: NetworkConfig) -> None:
    if not isinstance(config, T5Config | BartConfig):
        raise UserError(
            f"CTranslate2 runs the T5 and BART families, and this run is {config.family.upper()}. "
            "Predict and serve from the run itself, or export it for transformers."
        )


def write_model(
    folder: epath.Path,
    config: NetworkConfig,
    params: Params,
    vocabulary: Vocabulary,
    tokens: Sequence[str],
) -> None:
    """Writes the model to a local folder. `tokens` names each row of the embeddings."""
    if isinstance(config, T5Config):
        spec, epsilon = _t5(config, params), config.norm_epsilon
    else:
        assert isinstance(config, BartConfig)
        spec, epsilon = _bart(config, params), config.stacks()[0].norm_epsilon
    embedding = params["token_embedder"]["embedding"]
    _set_weight(spec.encoder.embeddings[0], embedding)
    _set_weight(spec.decoder.embeddings, embedding)
    _set_dense(
        spec.decoder.projection, params["decoder"].get("logits_dense", {"kernel": embedding.T})
    )
    spec.register_source_vocabulary(list(tokens))
    spec.register_target_vocabulary(list(tokens))
    spec.config.layer_norm_epsilon = epsilon
    spec.config.unk_token = tokens[vocabulary.unknown_id]
    spec.config.eos_token = tokens[vocabulary.end_id]
    spec.config.bos_token = spec.config.decoder_start_token = tokens[vocabulary.start_id]
    spec.validate()
    spec.optimize()  # Stores equal arrays once.
    spec.save(str(folder))


def _t5(config: T5Config, params: Params) -> Any:
    options = {
        "activation": _ACTIVATIONS[config.activation],
        "ffn_glu": config.gated,
        "relative_attention_bias": True,
        "rms_norm": True,
    }
    depths = config.num_encoder_layers, config.num_decoder_layers
    stacks = [kind(n, config.num_heads, **options) for kind, n in zip(_STACKS, depths, strict=True)]
    for stack, name in zip(stacks, ("encoder", "decoder"), strict=True):
        own, stack.scale_embeddings = params[name], False
        _set_norm(stack.layer_norm, own[f"{name}_norm"])
        for number, spec in enumerate(stack.layer):
            layer = own[f"layers_{number}"]
            first = "attention" if name == "encoder" else "self_attention"
            _set_attention(spec.self_attention, layer[first], layer[f"pre_{first}_layer_norm"])
            spec.self_attention.queries_scale = 1.0
            spec.self_attention.relative_attention_bias = own["relpos_bias"][
                "rel_embedding"
            ].T.copy()
            spec.self_attention.relative_attention_max_distance = np.int32(config.max_distance)
            if name == "decoder":
                cross = layer["encoder_decoder_attention"], layer["pre_cross_attention_layer_norm"]
                _set_attention(spec.attention, *cross)
                spec.attention.queries_scale = 1.0
            _set_norm(spec.ffn.layer_norm, layer["pre_mlp_layer_norm"])
            _set_dense(spec.ffn.linear_0, layer["mlp"]["wi_0" if config.gated else "wi"])
            _set_dense(spec.ffn.linear_1, layer["mlp"]["wo"])
            if config.gated:
                _set_dense(spec.ffn.linear_0_noact, layer["mlp"]["wi_1"])
    if config.scale_output:
        stacks[1].scale_outputs = config.embed_dim**-0.5
    return specs.TransformerSpec(*stacks)


def _bart(config: BartConfig, params: Params) -> Any:
    parts = zip(_STACKS, config.stacks(), (params["encoder"], params["decoder"]), strict=True)
    return specs.TransformerSpec(*(_bart_stack(*each) for each in parts))


def _bart_stack(kind: Any, config: StackConfig, params: Params) -> Any:
    options = {"pre_norm": config.pre_norm, "activation": _ACTIVATIONS[config.activation]}
    stack = kind(config.num_layers, config.num_heads, layernorm_embedding=True, **options)
    stack.scale_embeddings = config.embed_dim**0.5 if config.scale_embeddings else 1.0
    stack.position_encodings.encodings = params["positions"]["embedding"][config.position_offset :]
    _set_norm(stack.layernorm_embedding, params["input_norm"])
    if config.pre_norm:
        _set_norm(stack.layer_norm, params["output_norm"])
    for number, spec in enumerate(stack.layer):
        layer = params[f"layers_{number}"]
        _set_attention(spec.self_attention, layer["attention"], layer["attention_norm"])
        if "reading" in layer:
            _set_attention(spec.attention, layer["reading"], layer["reading_norm"])
        _set_norm(spec.ffn.layer_norm, layer["mlp_norm"])
        _set_dense(spec.ffn.linear_0, layer["widen"])
        _set_dense(spec.ffn.linear_1, layer["narrow"])
    return stack


def _set_attention(spec: Any, attention: Params, norm: Params) -> None:
    """CTranslate2 fuses the projections that read the same input."""
    query, key, value, out = (attention[name] for name in ("query", "key", "value", "out"))
    is_cross = len(spec.linear) == 3
    groups = [[query], [key, value], [out]] if is_cross else [[query, key, value], [out]]
    for linear, group in zip(spec.linear, groups, strict=True):
        _set_dense(linear, *group)
    _set_norm(spec.layer_norm, norm)


def _set_dense(spec: Any, *layers: Params) -> None:
    _set_weight(spec, np.concatenate([layer["kernel"].T for layer in layers]))
    if "bias" in layers[0]:
        spec.bias = np.concatenate([layer["bias"] for layer in layers])


def _set_weight(spec: Any, matrix: np.ndarray) -> None:
    """Stores a matrix in int8, with a scale for each row.

    An x86 CPU without VNNI multiplies two adjacent weights by unsigned bytes, and clips their sum
    to 16 bits. So each pair's sum must fit a byte too.
    """
    pairs = np.add.reduceat(matrix, np.arange(0, matrix.shape[1], 2), axis=1)
    largest = np.maximum(np.abs(matrix).max(1), np.abs(pairs).max(1)).astype(np.float32)
    spec.weight_scale = 127 / np.maximum(largest, 1e-12)
    spec.weight = np.rint(matrix * spec.weight_scale[:, None]).astype(np.int8, order="C")


def _set_norm(spec: Any, norm: Params) -> None:
    spec.gamma = norm["scale"]
    if "bias" in norm:
        spec.beta = norm["bias"]
