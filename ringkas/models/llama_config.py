"""The sizes of Llama, and the options by which Qwen, Gemma 3 and T5Gemma 2 differ from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ringkas.errors import UserError, unknown_name
from ringkas.models.layers import ACTIVATIONS
from ringkas.models.llama import DecoderOnly, T5Gemma2
from ringkas.models.network import ENCODER_GROUPS, Network, NetworkConfig

GLOBAL, LOCAL = "G", "L"  # A local layer attends within the sliding window.


@dataclass(frozen=True, kw_only=True)
class LlamaConfig(NetworkConfig):
    family: ClassVar[str] = "llama"
    param_groups: ClassVar[Mapping[str, str]] = {
        "embeddings": "token_embedder/*",
        "decoder": "decoder/*",
        "head": "logits_dense/*",
    }
    encoder_groups: ClassVar[tuple[str, ...]] = ("embeddings", "decoder")
    is_causal: ClassVar[bool] = True
    qk_norm: ClassVar[bool] = False
    out_bias: ClassVar[bool] = True  # Whether `attention_bias` covers the output projection.
    # Gemma scales its embeddings, stores norms' scales less 1, and norms each sublayer's output.
    is_gemma: ClassVar[bool] = False

    num_encoder_layers: int = 0
    num_kv_heads: int
    head_dim: int
    max_positions: int
    activation: str = "silu"
    norm_epsilon: float = 1e-6
    attention_bias: bool = False
    tie_embeddings: bool = True
    query_scalar: float | None = None  # Scores are divided by its root. By default, `head_dim`.
    logit_soft_cap: float | None = None
    layer_pattern: str = GLOBAL  # It repeats: LLG makes every third layer global.
    sliding_window: int | None = None
    rope_theta: float = 10_000.0
    local_rope_theta: float | None = None  # If set, local layers use it, and are not scaled.
    rope_factor: float = 1.0  # Positions are divided by it.
    # With a context, only slow rotations are scaled, as in Llama 3: fully if they turn fewer than
    # `rope_low_turns` times in it, and not at all from `rope_high_turns`.
    rope_context: int | None = None
    rope_low_turns: float = 1.0
    rope_high_turns: float = 4.0

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise unknown_name("activation", self.activation, ACTIVATIONS)
        if self.num_heads % self.num_kv_heads:
            raise UserError(f"{self.num_kv_heads} key heads do not divide {self.num_heads} heads.")
        known = {GLOBAL, LOCAL} if self.sliding_window else {GLOBAL}
        if not self.layer_pattern or not known.issuperset(self.layer_pattern):
            raise UserError("layer_pattern takes G, and with a sliding_window also L, as in 'LLG'.")

    def network_class(self) -> type[Network]:
        return T5Gemma2 if self.has_encoder else DecoderOnly

    @property
    def head_group(self) -> str:
        return "embeddings" if self.tie_embeddings else "head"

    @property
    def max_length(self) -> int:
        return self.max_positions

    def is_local(self, layer: int) -> bool:
        return self.layer_pattern[layer % len(self.layer_pattern)] == LOCAL

    def rope_frequencies(self, is_local: bool) -> np.ndarray:
        """Returns [head_dim / 2]: the angle by which a position turns each pair of features."""
        exponents = -np.arange(0, self.head_dim, 2) / self.head_dim
        if is_local and self.local_rope_theta:
            return self.local_rope_theta**exponents
        frequencies = self.rope_theta**exponents
        turns = frequencies * (self.rope_context or 0) / (2 * np.pi)
        unscaled = np.interp(turns, [self.rope_low_turns, self.rope_high_turns], [0, 1])
        return frequencies * (unscaled + (1 - unscaled) / self.rope_factor)


@dataclass(frozen=True, kw_only=True)
class Qwen2Config(LlamaConfig):
    family: ClassVar[str] = "qwen2"
    out_bias: ClassVar[bool] = False
    attention_bias: bool = True


@dataclass(frozen=True, kw_only=True)
class Qwen3Config(LlamaConfig):
    family: ClassVar[str] = "qwen3"
    qk_norm: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class Gemma3Config(LlamaConfig):
    family: ClassVar[str] = "gemma3_text"
    qk_norm: ClassVar[bool] = True
    is_gemma: ClassVar[bool] = True

    head_dim: int = 256
    activation: str = "gelu"
    query_scalar: float | None = 256
    layer_pattern: str = "LLLLLG"
    sliding_window: int | None = 512
    rope_theta: float = 1_000_000.0
    local_rope_theta: float | None = 10_000.0


@dataclass(frozen=True, kw_only=True)
class T5Gemma2Config(Gemma3Config):
    """Two stacks of Gemma 3's blocks. The encoder's look both ways."""

    family: ClassVar[str] = "t5gemma2"
    param_groups: ClassVar[Mapping[str, str]] = {
        "embeddings": "token_embedder/*",
        "encoder": "encoder/*",
        "decoder": "decoder/*",
        "head": "logits_dense/*",
    }
    encoder_groups: ClassVar[tuple[str, ...]] = ENCODER_GROUPS
    is_causal: ClassVar[bool] = False
