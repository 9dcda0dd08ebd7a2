"""Describes Llama, Qwen, Gemma 3 and T5Gemma 2 to CTranslate2."""

from typing import Any

import numpy as np
from ctranslate2 import specs
from ctranslate2.specs.attention_spec import RotaryScalingType

from ringkas.checkpoints.ctranslate2_layers import ACTIVATIONS, set_attention, set_dense, set_norm
from ringkas.models import LlamaConfig
from ringkas.models.network import Params

_GEMMA_NORMS = {
    "attention_norm": "input_layer_norm",
    "post_attention_norm": "post_attention_layer_norm",
    "mlp_norm": "pre_feedforward_layer_norm",
    "post_mlp_norm": "post_feedforward_layer_norm",
}


def llama_spec(config: LlamaConfig, params: Params) -> Any:
    """Returns the model's spec, without its embeddings and head."""
    options = {
        "num_heads": config.num_heads,
        "num_heads_kv": config.num_kv_heads,
        "head_dim": config.head_dim,
        "activation": ACTIVATIONS[config.activation],
        "ffn_glu": True,
        "rms_norm": True,
        "rotary_dim": config.head_dim,
        "rotary_interleave": False,
        "qk_norm": config.qk_norm,
        "pre_post_layer_norm": config.is_gemma,
    }
    decoder = specs.TransformerDecoderSpec(
        config.num_decoder_layers,
        with_encoder_attention=config.has_encoder,
        merged_encoder_attention=config.has_encoder,
        **options,
    )
    _set_stack(decoder, config, params["decoder"])
    if config.logit_soft_cap:
        decoder.final_logit_softcapping = np.float32(config.logit_soft_cap)
    if not config.has_encoder:
        return specs.TransformerDecoderModelSpec(decoder)

    for number, spec in enumerate(decoder.layer):
        attention = params["decoder"][f"layers_{number}"]["attention"]
        set_dense(spec.self_attention.memory_kv, attention["key"], attention["value"])
    encoder = specs.TransformerEncoderSpec(config.num_encoder_layers, **options)
    _set_stack(encoder, config, params["encoder"])
    return specs.TransformerSpec(encoder, decoder)


def _set_stack(stack: Any, config: LlamaConfig, params: Params) -> None:
    offset = float(config.is_gemma)
    stack.scale_embeddings = config.is_gemma
    set_norm(stack.layer_norm, params["output_norm"], offset)
    for number, spec in enumerate(stack.layer):
        layer = params[f"layers_{number}"]
        attention = spec.self_attention
        set_attention(attention, layer["attention"])
        attention.queries_scale = np.float32((config.query_scalar or config.head_dim) ** -0.5)
        _set_positions(attention, config, config.is_local(number))
        if config.qk_norm:
            set_norm(attention.q_norm, layer["attention"]["query_norm"], offset)
            set_norm(attention.k_norm, layer["attention"]["key_norm"], offset)
        if config.is_gemma:
            for ours, theirs in _GEMMA_NORMS.items():
                set_norm(getattr(spec, theirs), layer[ours], offset)
        else:
            set_norm(attention.layer_norm, layer["attention_norm"])
            set_norm(spec.ffn.layer_norm, layer["mlp_norm"])
        set_dense(spec.ffn.linear_0, layer["mlp"]["wi_0"])
        set_dense(spec.ffn.linear_0_noact, layer["mlp"]["wi_1"])
        set_dense(spec.ffn.linear_1, layer["mlp"]["wo"])


def _set_positions(attention: Any, config: LlamaConfig, is_local: bool) -> None:
    """Sets a layer's window and RoPE."""
    if is_local:
        attention.sliding_window = np.int32(config.sliding_window or 0)
        attention.absolute_window = not config.has_encoder
    if is_local and config.local_rope_theta:
        attention.rotary_base = np.float32(config.local_rope_theta)
        return
    attention.rotary_base = np.float32(config.rope_theta)
    attention.rotary_scaling_factor = np.float32(config.rope_factor)
    scaling = RotaryScalingType.Llama3 if config.rope_context else RotaryScalingType.Linear
    attention.rotary_scaling_type = np.int8(scaling)
    if config.rope_context:
        attention.original_max_position_embeddings = np.int32(config.rope_context)
        attention.rotary_low_freq_factor = np.float32(config.rope_low_turns)
        attention.rotary_high_freq_factor = np.float32(config.rope_high_turns)
