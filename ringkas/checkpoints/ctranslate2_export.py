"""Writes a network in CTranslate2's format, with int8 weights."""

import tempfile
from typing import Any

import numpy as np
from ctranslate2 import specs
from etils import epath

from ringkas.checkpoints.ctranslate2_folder import write_manifest
from ringkas.checkpoints.ctranslate2_layers import (
    ACTIVATIONS,
    quantised,
    set_attention,
    set_dense,
    set_norm,
)
from ringkas.checkpoints.ctranslate2_llama import llama_spec
from ringkas.checkpoints.weights import Weights
from ringkas.errors import UserError
from ringkas.models import BartConfig, LlamaConfig, T5Config
from ringkas.models.network import Params
from ringkas.models.transformer import StackConfig
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.export import exported_tokenizer

FIRST_FILE = "config.json"


def write(weights: Weights, folder: epath.Path) -> None:
    config, vocabulary = weights.config, weights.vocabulary
    if not isinstance(config, T5Config | BartConfig | LlamaConfig):
        raise UserError(
            "CTranslate2 cannot write with BERT or another masked language model, which this run "
            "is. Predict and serve from the run itself, or export it for transformers."
        )
    if any(weights.spec.decoding[field].copy_bonus for field in weights.spec.fields):
        raise UserError(
            "CTranslate2 cannot add the run's Decoding.copy_bonus. Predict and serve from the run "
            "itself, or repeat its training command with that set to 0."
        )
    _, params = weights.read()
    with tempfile.TemporaryDirectory() as name:  # CTranslate2 knows no buckets.
        local = epath.Path(name)
        _model(config, params, vocabulary).save(name)
        if vocabulary.file_name:
            (local / vocabulary.file_name).write_bytes(vocabulary.data)
        write_manifest(local, weights)
        for file in local.iterdir():
            (folder / file.name).write_bytes(file.read_bytes())


def _model(
    config: T5Config | BartConfig | LlamaConfig, params: Params, vocabulary: Vocabulary
) -> Any:
    if isinstance(config, T5Config):
        spec, epsilon = _t5(config, params), config.norm_epsilon
    elif isinstance(config, LlamaConfig):
        spec, epsilon = llama_spec(config, params), config.norm_epsilon
    else:
        spec, epsilon = _bart(config, params), config.stacks()[0].norm_epsilon
    embeddings = quantised(params["token_embedder"]["embedding"])
    spec.decoder.embeddings.weight, spec.decoder.embeddings.weight_scale = embeddings
    if head := params.get("logits_dense") or params["decoder"].get("logits_dense"):
        set_dense(spec.decoder.projection, head)
    else:
        spec.decoder.projection.weight, spec.decoder.projection.weight_scale = embeddings
    tokenizer = exported_tokenizer(vocabulary, config.vocab_size)
    tokens = [str(tokenizer.id_to_token(row)) for row in range(config.vocab_size)]
    if config.has_encoder:
        spec.encoder.embeddings[0].weight, spec.encoder.embeddings[0].weight_scale = embeddings
        spec.register_source_vocabulary(tokens)
        spec.register_target_vocabulary(tokens)
        spec.config.decoder_start_token = tokens[vocabulary.start_id]
    else:
        spec.register_vocabulary(tokens)
    spec.config.layer_norm_epsilon = epsilon
    spec.config.unk_token = tokens[vocabulary.unknown_id]
    spec.config.eos_token = tokens[vocabulary.end_id]
    _, first = vocabulary.decoder_start([vocabulary.end_id])
    spec.config.bos_token = tokens[first]
    spec.validate()
    spec.optimize()  # Stores equal arrays once.
    return spec


def _t5(config: T5Config, params: Params) -> Any:
    options = {
        "activation": ACTIVATIONS[config.activation],
        "ffn_glu": config.gated,
        "relative_attention_bias": True,
        "rms_norm": True,
    }
    encoder = specs.TransformerEncoderSpec(config.num_encoder_layers, config.num_heads, **options)
    decoder = specs.TransformerDecoderSpec(config.num_decoder_layers, config.num_heads, **options)
    for name, stack in (("encoder", encoder), ("decoder", decoder)):
        own = params[name]
        position_bias = own["relpos_bias"]["rel_embedding"].T.copy()
        stack.scale_embeddings = False
        set_norm(stack.layer_norm, own[f"{name}_norm"])
        for number, spec in enumerate(stack.layer):
            layer = own[f"layers_{number}"]
            first = "attention" if name == "encoder" else "self_attention"
            set_attention(spec.self_attention, layer[first], layer[f"pre_{first}_layer_norm"])
            spec.self_attention.queries_scale = 1.0
            spec.self_attention.relative_attention_bias = position_bias
            spec.self_attention.relative_attention_max_distance = np.int32(config.max_distance)
            if name == "decoder":
                norm = layer["pre_cross_attention_layer_norm"]
                set_attention(spec.attention, layer["encoder_decoder_attention"], norm)
                spec.attention.queries_scale = 1.0
            set_norm(spec.ffn.layer_norm, layer["pre_mlp_layer_norm"])
            set_dense(spec.ffn.linear_0, layer["mlp"]["wi_0" if config.gated else "wi"])
            set_dense(spec.ffn.linear_1, layer["mlp"]["wo"])
            if config.gated:
                set_dense(spec.ffn.linear_0_noact, layer["mlp"]["wi_1"])
    if config.scale_output:
        decoder.scale_outputs = config.embed_dim**-0.5
    return specs.TransformerSpec(encoder, decoder)


def _bart(config: BartConfig, params: Params) -> Any:
    encoder, decoder = config.stacks()
    return specs.TransformerSpec(
        encoder=_bart_stack(specs.TransformerEncoderSpec, encoder, params["encoder"]),
        decoder=_bart_stack(specs.TransformerDecoderSpec, decoder, params["decoder"]),
    )


def _bart_stack(kind: Any, config: StackConfig, params: Params) -> Any:
    options = {"pre_norm": config.pre_norm, "activation": ACTIVATIONS[config.activation]}
    stack = kind(config.num_layers, config.num_heads, layernorm_embedding=True, **options)
    stack.scale_embeddings = config.embed_dim**0.5 if config.scale_embeddings else 1.0
    stack.position_encodings.encodings = params["positions"]["embedding"][config.position_offset :]
    set_norm(stack.layernorm_embedding, params["input_norm"])
    if config.pre_norm:
        set_norm(stack.layer_norm, params["output_norm"])
    for number, spec in enumerate(stack.layer):
        layer = params[f"layers_{number}"]
        set_attention(spec.self_attention, layer["attention"], layer["attention_norm"])
        if "reading" in layer:
            set_attention(spec.attention, layer["reading"], layer["reading_norm"])
        set_norm(spec.ffn.layer_norm, layer["mlp_norm"])
        set_dense(spec.ffn.linear_0, layer["widen"])
        set_dense(spec.ffn.linear_1, layer["narrow"])
    return stack
