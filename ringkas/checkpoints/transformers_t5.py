"""How transformers stores T5, T5 1.1 and mT5."""

import dataclasses
from typing import Any

import numpy as np

from ringkas.models.model_files import ModelFiles
from ringkas.checkpoints.tensors import Tensors, Theirs
from ringkas.models.sentencepiece_vocabulary import SentencePieceVocabulary
from ringkas.models.t5 import T5Config
from ringkas.models.tokenizers_vocabulary import TokenizersVocabulary
from ringkas.models.vocabulary import Vocabulary

_COPIES_OF_SHARED = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
# Early checkpoints hold a bias for cross-attention that no version of the model uses.
_UNUSED = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"


def read_config(theirs: dict[str, Any]) -> T5Config:
    multilingual = theirs["model_type"] == "mt5"
    feed_forward = theirs.get("feed_forward_proj", "gated-gelu" if multilingual else "relu")
    tied = theirs.get("tie_word_embeddings", True)
    return T5Config(
        vocab_size=theirs["vocab_size"],
        embed_dim=theirs["d_model"],
        num_heads=theirs["num_heads"],
        head_dim=theirs["d_kv"],
        mlp_dim=theirs["d_ff"],
        num_encoder_layers=theirs["num_layers"],
        num_decoder_layers=theirs.get("num_decoder_layers") or theirs["num_layers"],
        # Their gated GELU is the tanh approximation, as ours is. Their plain one is not.
        activation={"gelu": "exact_gelu"}.get(feed_forward, feed_forward.removeprefix("gated-")),
        gated=feed_forward.startswith("gated-"),
        scale_output=not multilingual and theirs.get("scale_decoder_outputs", tied),
        num_buckets=theirs.get("relative_attention_num_buckets", 32),
        max_distance=theirs.get("relative_attention_max_distance", 128),
        norm_epsilon=theirs.get("layer_norm_epsilon", 1e-6),
    )


def settle(config: T5Config, tensors: Tensors) -> tuple[T5Config, Tensors]:
    """Drops copies. Only the tensors tell whether the output is tied: the flag is always on."""
    kept = {k: v for k, v in tensors.items() if k not in (*_COPIES_OF_SHARED, _UNUSED)}
    for name in _COPIES_OF_SHARED:
        if name in tensors:
            kept.setdefault("shared.weight", tensors[name])
    if np.array_equal(kept.get("lm_head.weight", ()), kept.get("shared.weight", ())):
        kept.pop("lm_head.weight", None)
    return dataclasses.replace(config, tie_embeddings="lm_head.weight" not in kept), kept


def places(config: T5Config) -> dict[str, Theirs]:
    found = {"token_embedder/embedding": Theirs("shared.weight")}
    if not config.tie_embeddings:
        found["decoder/logits_dense/kernel"] = Theirs("lm_head.weight", True)
    attention = {"query": "q", "key": "k", "value": "v", "out": "o"}
    mlp = {name: name for name in (("wi_0", "wi_1", "wo") if config.gated else ("wi", "wo"))}
    # Each sublayer: our norm, our module, their module, and the names of its kernels.
    feed = ("pre_mlp_layer_norm", "mlp", "DenseReluDense", mlp)
    encoder = [("pre_attention_layer_norm", "attention", "SelfAttention", attention), feed]
    decoder = [
        ("pre_self_attention_layer_norm", "self_attention", "SelfAttention", attention),
        (
            "pre_cross_attention_layer_norm",
            "encoder_decoder_attention",
            "EncDecAttention",
            attention,
        ),
        feed,
    ]
    for stack, depth, sublayers in (
        ("encoder", config.num_encoder_layers, encoder),
        ("decoder", config.num_decoder_layers, decoder),
    ):
        found[f"{stack}/{stack}_norm/scale"] = Theirs(f"{stack}.final_layer_norm.weight")
        found[f"{stack}/relpos_bias/rel_embedding"] = Theirs(
            f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight", True
        )
        for layer in range(depth):
            for index, (norm, module, their_module, kernels) in enumerate(sublayers):
                ours, theirs = f"{stack}/layers_{layer}", f"{stack}.block.{layer}.layer.{index}"
                found[f"{ours}/{norm}/scale"] = Theirs(f"{theirs}.layer_norm.weight")
                for kernel, weight in kernels.items():
                    name = f"{theirs}.{their_module}.{weight}.weight"
                    found[f"{ours}/{module}/{kernel}/kernel"] = Theirs(name, True)
    return found
