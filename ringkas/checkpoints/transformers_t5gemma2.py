"""How transformers stores T5Gemma 2. Its parts for images are left out."""

import dataclasses
import re
from typing import Any

import numpy as np

from ringkas.checkpoints import transformers_llama
from ringkas.checkpoints.tensors import Tensors, drop_tied_copies
from ringkas.errors import UserError
from ringkas.models.llama_config import LlamaConfig, T5Gemma2Config

_ENCODER = "model.encoder.text_model"
_SHARED, _HEAD = f"{_ENCODER}.embed_tokens.weight", "lm_head.out_proj.weight"
_FOR_IMAGES = re.compile(r"\.(vision_tower\.|multi_modal_projector\.|eoi_embedding)")
_NORMS = transformers_llama.GEMMA_NORMS | {
    "attention_norm": "pre_self_attn_layernorm",
    "post_attention_norm": "post_self_attn_layernorm",
}
# transformers cannot do without a vision tower, so an export has one of a single pixel.
_VISION = {
    "model_type": "siglip_vision_model",
    "hidden_size": 1,
    "num_attention_heads": 1,
    "num_hidden_layers": 0,
    "image_size": 1,
    "patch_size": 1,
    "vision_use_head": False,
}
_VISION_SHAPES = {
    "vision_tower.embeddings.patch_embedding.weight": (1, 3, 1, 1),
    "vision_tower.embeddings.patch_embedding.bias": (1,),
    "vision_tower.embeddings.position_embedding.weight": (1, 1),
    "vision_tower.post_layernorm.weight": (1,),
    "vision_tower.post_layernorm.bias": (1,),
    "multi_modal_projector.mm_soft_emb_norm.weight": (1,),
}


def read_config(theirs: dict[str, Any]) -> LlamaConfig:
    encoder = transformers_llama.read_stack(T5Gemma2Config, theirs["encoder"]["text_config"])
    decoder = transformers_llama.read_stack(T5Gemma2Config, theirs["decoder"])
    for name in vars(decoder).keys() - {"num_decoder_layers", "logit_soft_cap"}:
        if getattr(encoder, name) != getattr(decoder, name):
            raise UserError(f"A T5Gemma 2 whose two stacks differ in {name} is not supported.")
    return dataclasses.replace(decoder, num_encoder_layers=encoder.num_decoder_layers)


def write_config(config: LlamaConfig) -> dict[str, Any]:
    no_token = config.vocab_size  # Trimming may give a word the id of an image's token.
    return {
        "model_type": "t5gemma2",
        "architectures": ["T5Gemma2ForConditionalGeneration"],
        "encoder": {
            "text_config": transformers_llama.write_stack(config, config.num_encoder_layers),
            "vision_config": _VISION,
            "mm_tokens_per_image": 1,
            "eoi_token_index": no_token,
        },
        "decoder": transformers_llama.write_stack(config, config.num_decoder_layers),
        "image_token_index": no_token,
        "tie_word_embeddings": config.tie_embeddings,
    }


def after_import(config: LlamaConfig, tensors: Tensors) -> tuple[LlamaConfig, Tensors]:
    # The first releases have no `text_model` in their names.
    named = {
        re.sub(r"^model\.encoder(\.text_model)?", _ENCODER, name): tensor
        for name, tensor in tensors.items()
        if not _FOR_IMAGES.search(name)
    }
    kept = drop_tied_copies(named, _SHARED, ["model.decoder.embed_tokens.weight", _HEAD])
    return dataclasses.replace(config, tie_embeddings=_HEAD not in kept), kept


def before_export(config: LlamaConfig, tensors: Tensors) -> Tensors:
    shapes = _VISION_SHAPES | {
        "multi_modal_projector.mm_input_projection_weight": (1, config.embed_dim),
        "text_model.embed_tokens.eoi_embedding": (config.embed_dim,),
    }
    return tensors | {f"model.encoder.{x}": np.zeros(shapes[x], np.float32) for x in shapes}


def tensor_names(config: LlamaConfig) -> dict[str, str]:
    names = transformers_llama.stack_tensor_names
    return {
        "token_embedder/embedding": _SHARED,
        **names(config, "encoder", _ENCODER, config.num_encoder_layers, _NORMS),
        **names(config, "decoder", "model.decoder", config.num_decoder_layers, _NORMS),
        **({} if config.tie_embeddings else {"logits_dense/kernel": _HEAD}),
    }
