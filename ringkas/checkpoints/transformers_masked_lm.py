"""How transformers stores XLM-R, RoBERTa and BERT with their heads for masked tokens."""

import re
from typing import Any

from ringkas.checkpoints import transformers_bert
from ringkas.checkpoints.tensors import (
    Tensors,
    drop_tied_copies,
    our_activation,
    their_activation,
    weights_and_biases,
)
from ringkas.errors import UserError
from ringkas.models.masked_lm import MaskedLMConfig

# Other heads of pretraining, and constants.
_UNUSED = re.compile(r"\.(pooler\.|seq_relationship\.|embeddings\.(position|token_type)_ids)")


def read_config(theirs: dict[str, Any]) -> MaskedLMConfig:
    sizes = transformers_bert.read_sizes(theirs)
    offset = 0 if theirs["model_type"] == "bert" else theirs.get("pad_token_id", 1) + 1
    sizes["max_positions"] -= offset
    sizes["num_decoder_layers"] = sizes.pop("num_encoder_layers")
    activation = our_activation(theirs.get("hidden_act", "gelu"))
    if offset and activation != "exact_gelu":  # RoBERTa's head would keep its own.
        raise UserError(f"A RoBERTa whose hidden_act is {theirs['hidden_act']} is not supported.")
    return MaskedLMConfig(**sizes, position_offset=offset, activation=activation)


def write_config(config: MaskedLMConfig) -> dict[str, Any]:
    theirs = {key: getattr(config, field) for field, key in transformers_bert.KEYS.items()}
    theirs["num_hidden_layers"] = config.num_decoder_layers
    theirs["max_position_embeddings"] += config.position_offset
    theirs["hidden_act"] = their_activation(config.activation)
    if not config.position_offset:
        return {"model_type": "bert", "architectures": ["BertForMaskedLM"], **theirs}
    theirs["pad_token_id"] = config.position_offset - 1  # Positions start after it.
    return {"model_type": "xlm-roberta", "architectures": ["XLMRobertaForMaskedLM"], **theirs}


def after_import(config: MaskedLMConfig, tensors: Tensors) -> tuple[MaskedLMConfig, Tensors]:
    named = transformers_bert.with_modern_names(tensors)
    kept = {name: tensor for name, tensor in named.items() if not _UNUSED.search(name)}
    body, head = _prefixes(config)
    kept = drop_tied_copies(kept, f"{head}.bias", [f"{head}.decoder.bias"])
    if f"{head}.bias" not in kept:
        raise UserError(
            "These weights lack the head for masked tokens, with which the model would write. "
            "Use weights that were saved with it, as AutoModelForMaskedLM does."
        )
    embeddings = f"{body}.embeddings.word_embeddings.weight"
    return config, drop_tied_copies(kept, embeddings, [f"{head}.decoder.weight"])


def before_export(config: MaskedLMConfig, tensors: Tensors) -> Tensors:
    return tensors


def tensor_names(config: MaskedLMConfig) -> dict[str, str]:
    body, head = _prefixes(config)
    modules = {"dense": "transform.dense", "norm": "transform.LayerNorm"}
    if config.position_offset:
        modules = {"dense": "dense", "norm": "layer_norm"}
    return {
        **transformers_bert.stack_tensor_names("stack", body, config.num_decoder_layers),
        **weights_and_biases("transform", head, modules),
        "token_embedder/bias": f"{head}.bias",
    }


def _prefixes(config: MaskedLMConfig) -> tuple[str, str]:
    return ("roberta", "lm_head") if config.position_offset else ("bert", "cls.predictions")
