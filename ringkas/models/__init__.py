"""Flax networks. `network.py` says what each family provides to training and decoding."""

from ringkas.models.bart import BartConfig
from ringkas.models.bert import BertConfig
from ringkas.models.llama_config import (
    Gemma3Config,
    LlamaConfig,
    Qwen2Config,
    Qwen3Config,
    T5Gemma2Config,
)
from ringkas.models.masked_lm import MaskedLMConfig
from ringkas.models.network import NetworkConfig
from ringkas.models.t5 import T5Config

_CONFIGS = (
    T5Config,
    BartConfig,
    BertConfig,
    MaskedLMConfig,
    LlamaConfig,
    Qwen2Config,
    Qwen3Config,
    Gemma3Config,
    T5Gemma2Config,
)
# By the names that run folders store.
FAMILIES: dict[str, type[NetworkConfig]] = {config.family: config for config in _CONFIGS}
