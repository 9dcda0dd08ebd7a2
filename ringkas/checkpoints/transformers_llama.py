"""How transformers stores Llama, Qwen2, Qwen3 and Gemma 3's text model."""

import dataclasses
from typing import Any

from ringkas.checkpoints.tensors import Tensors, drop_tied_copies, our_activation, their_activation
from ringkas.errors import UserError
from ringkas.models.llama_config import (
    GLOBAL,
    LOCAL,
    Gemma3Config,
    LlamaConfig,
    Qwen2Config,
    Qwen3Config,
)

_SHARED, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
_CONFIGS = {each.family: each for each in (LlamaConfig, Qwen2Config, Qwen3Config, Gemma3Config)}
_LAYER_TYPES = {GLOBAL: "full_attention", LOCAL: "sliding_attention"}
# Our config's fields, and their keys in config.json. It may lack those of `_OPTIONAL`.
_KEYS = {
    "vocab_size": "vocab_size",
    "embed_dim": "hidden_size",
    "num_heads": "num_attention_heads",
    "mlp_dim": "intermediate_size",
    "num_decoder_layers": "num_hidden_layers",
    "max_positions": "max_position_embeddings",
}
_OPTIONAL = {
    "num_kv_heads": "num_key_value_heads",
    "head_dim": "head_dim",
    "norm_epsilon": "rms_norm_eps",
    "attention_bias": "attention_bias",
}
_GEMMA = {"query_scalar": "query_pre_attn_scalar", "logit_soft_cap": "final_logit_softcapping"}
_LLAMA3_ROPE = {
    "rope_context": "original_max_position_embeddings",
    "rope_low_turns": "low_freq_factor",
    "rope_high_turns": "high_freq_factor",
}
_UNSUPPORTED = ("attn_logit_softcapping", "use_bidirectional_attention", "mlp_bias")
_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "out": "o_proj"}
_MLP = {"wi_0": "gate_proj", "wi_1": "up_proj", "wo": "down_proj"}
_NORMS = {"attention_norm": "input_layernorm", "mlp_norm": "post_attention_layernorm"}
GEMMA_NORMS = {
    "attention_norm": "input_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    "mlp_norm": "pre_feedforward_layernorm",
    "post_mlp_norm": "post_feedforward_layernorm",
}


def read_config(theirs: dict[str, Any]) -> LlamaConfig:
    return read_stack(_CONFIGS[theirs["model_type"]], theirs)


def read_stack(kind: type[LlamaConfig], theirs: dict[str, Any]) -> LlamaConfig:
    """Returns a config whose decoder is this stack. What we cannot honour is refused by name."""
    for key in filter(theirs.get, _UNSUPPORTED):
        raise _unsupported(key, theirs[key])
    sizes = {field: theirs[key] for field, key in _KEYS.items()}
    sizes["num_kv_heads"] = sizes["num_heads"]
    own_head_dims = {"qwen3": 128, "gemma3_text": 256, "t5gemma2": 256}
    sizes["head_dim"] = own_head_dims.get(kind.family, sizes["embed_dim"] // sizes["num_heads"])
    optional = _OPTIONAL | _GEMMA if kind.is_gemma else _OPTIONAL
    sizes |= {field: theirs[key] for field, key in optional.items() if theirs.get(key)}
    if activation := theirs.get(_activation_key(kind)):
        sizes["activation"] = our_activation(activation)
    return kind(
        **sizes,
        **_read_window(kind, theirs),
        **_read_rope(kind, theirs),
        tie_embeddings=theirs.get("tie_word_embeddings", kind.is_gemma),
    )


def _read_window(kind: type[LlamaConfig], theirs: dict[str, Any]) -> dict[str, Any]:
    layers, window = range(theirs["num_hidden_layers"]), theirs.get("sliding_window", 4096)
    if kind is LlamaConfig and theirs.get("sliding_window"):
        raise _unsupported("sliding_window", window)
    if types := theirs.get("layer_types"):
        for name in set(types) - set(_LAYER_TYPES.values()):
            raise _unsupported("layer_types", name)
        local = [name == _LAYER_TYPES[LOCAL] for name in types]
    elif kind.is_gemma:
        local = [(i + 1) % theirs.get("sliding_window_pattern", 6) > 0 for i in layers]
    else:
        slides = window and theirs.get("use_sliding_window")
        local = [bool(slides) and i >= theirs.get("max_window_layers", 28) for i in layers]
    whole = "".join(LOCAL if each else GLOBAL for each in local)
    period = next(n for n in range(1, len(whole) + 1) if whole.startswith(whole[n:]))
    return {"layer_pattern": whole[:period], "sliding_window": window if any(local) else None}


def _read_rope(kind: type[LlamaConfig], theirs: dict[str, Any]) -> dict[str, Any]:
    """Reads transformers 5's `rope_parameters`, or the keys that came before it."""
    given = theirs.get("rope_parameters") or {}
    rope: dict[str, Any] = {
        key: x for key, x in theirs.items() if key in ("rope_theta", "partial_rotary_factor")
    }
    rope |= given.get(_LAYER_TYPES[GLOBAL], given) | (theirs.get("rope_scaling") or {})
    if rope.get("partial_rotary_factor", 1) != 1:
        raise _unsupported("partial_rotary_factor", rope["partial_rotary_factor"])
    sizes = {"rope_theta": rope.get("rope_theta", kind.rope_theta)}

    scaling = rope.get("rope_type", rope.get("type", "default"))
    if scaling not in ("default", "linear", "llama3"):
        raise _unsupported("RoPE scaling", scaling)
    if scaling != "default":
        sizes["rope_factor"] = rope["factor"]
    if scaling == "llama3":
        sizes |= {field: rope[key] for field, key in _LLAMA3_ROPE.items()}

    if kind.is_gemma:
        local = given.get(_LAYER_TYPES[LOCAL]) or {}
        if local.get("rope_type", "default") != "default":
            raise _unsupported("RoPE scaling in sliding layers", local["rope_type"])
        older = theirs.get("rope_local_base_freq", kind.local_rope_theta)
        sizes["local_rope_theta"] = local.get("rope_theta", older)
    return sizes


def _unsupported(name: str, value: object) -> UserError:
    return UserError(f"The model's config.json has {name} {value!r}, which ringkas cannot honour.")


def write_config(config: LlamaConfig) -> dict[str, Any]:
    name = config.family.removesuffix("_text").title()
    stack = write_stack(config, config.num_decoder_layers)
    return {"model_type": config.family, "architectures": [f"{name}ForCausalLM"], **stack}


def write_stack(config: LlamaConfig, layers: int) -> dict[str, Any]:
    keys = _KEYS | _OPTIONAL | (_GEMMA if config.is_gemma else {})
    theirs = {key: getattr(config, field) for field, key in keys.items()}
    theirs["num_hidden_layers"] = layers
    theirs[_activation_key(type(config))] = their_activation(config.activation)
    theirs["tie_word_embeddings"] = config.tie_embeddings
    if config.family != LlamaConfig.family:
        types = (LOCAL if config.is_local(layer) else GLOBAL for layer in range(layers))
        theirs["layer_types"] = [_LAYER_TYPES[each] for each in types]
    if config.sliding_window:
        theirs |= {"sliding_window": config.sliding_window, "use_sliding_window": True}

    rope: dict[str, Any] = {"rope_type": "default", "rope_theta": config.rope_theta}
    if config.rope_factor != 1:
        rope |= {"rope_type": "linear", "factor": config.rope_factor}
    if config.rope_context:
        rope |= {key: getattr(config, field) for field, key in _LLAMA3_ROPE.items()}
        rope |= {"rope_type": "llama3", "factor": config.rope_factor}
    if config.is_gemma:
        local = {"rope_type": "default", "rope_theta": config.local_rope_theta}
        rope = {_LAYER_TYPES[GLOBAL]: rope, _LAYER_TYPES[LOCAL]: local}
    return theirs | {"rope_parameters": rope}


def _activation_key(kind: type[LlamaConfig]) -> str:
    return "hidden_activation" if kind.is_gemma else "hidden_act"


def after_import(config: LlamaConfig, tensors: Tensors) -> tuple[LlamaConfig, Tensors]:
    """Decides from the tensors whether the head is tied. Old files hold RoPE's constants too."""
    kept = {name: x for name, x in tensors.items() if not name.endswith("rotary_emb.inv_freq")}
    if config.tie_embeddings:
        kept = drop_tied_copies(kept, _SHARED, [_HEAD])
        config = dataclasses.replace(config, tie_embeddings=_HEAD not in kept)
    return config, kept


def before_export(config: LlamaConfig, tensors: Tensors) -> Tensors:
    return tensors


def tensor_names(config: LlamaConfig) -> dict[str, str]:
    norms = GEMMA_NORMS if config.is_gemma else _NORMS
    found = stack_tensor_names(config, "decoder", "model", config.num_decoder_layers, norms)
    head = {} if config.tie_embeddings else {"logits_dense/kernel": _HEAD}
    return {"token_embedder/embedding": _SHARED, **found, **head}


def stack_tensor_names(
    config: LlamaConfig, ours: str, theirs: str, layers: int, norms: dict[str, str]
) -> dict[str, str]:
    in_layer = {f"{norm}/scale": f"{name}.weight" for norm, name in norms.items()}
    in_layer |= {f"mlp/{dense}/kernel": f"mlp.{name}.weight" for dense, name in _MLP.items()}
    for dense, name in _PROJECTIONS.items():
        in_layer[f"attention/{dense}/kernel"] = f"self_attn.{name}.weight"
        if config.attention_bias and (dense != "out" or config.out_bias):
            in_layer[f"attention/{dense}/bias"] = f"self_attn.{name}.bias"
    if config.qk_norm:
        in_layer["attention/query_norm/scale"] = "self_attn.q_norm.weight"
        in_layer["attention/key_norm/scale"] = "self_attn.k_norm.weight"
    found = {f"{ours}/output_norm/scale": f"{theirs}.norm.weight"}
    for layer in range(layers):
        for path, name in in_layer.items():
            found[f"{ours}/layers_{layer}/{path}"] = f"{theirs}.layers.{layer}.{name}"
    return found
