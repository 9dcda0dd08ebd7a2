"""BERT as an encoder, under a new decoder."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar

from ringkas.models.bart import BartConfig
from ringkas.models.transformer import StackConfig, TransformerConfig


@dataclass(frozen=True, kw_only=True)
class BertConfig(TransformerConfig):
    """The sizes of BERT and of its new decoder, whose defaults are LipKey's."""

    family: ClassVar[str] = "bert"
    num_decoder_layers: int = 6
    decoder_heads: int = 8
    decoder_mlp_dim: int = 2048
    max_positions: int = 512
    token_types: int = 2
    norm_epsilon: float = 1e-12

    def stacks(self) -> tuple[StackConfig, StackConfig]:
        encoder = StackConfig(
            embed_dim=self.embed_dim,
            num_heads=self.num_heads,
            mlp_dim=self.mlp_dim,
            num_layers=self.num_encoder_layers,
            max_positions=self.max_positions,
            activation=self.activation,
            pre_norm=False,
            norm_epsilon=self.norm_epsilon,
            token_types=self.token_types,
            drop_attention=True,
        )
        _, decoder = self.as_mbart().stacks()
        return encoder, decoder

    def as_mbart(self) -> BartConfig:
        """Returns the config of an mBART with this decoder.

        mBART's pre-norm decoder bears a high learning rate, and transformers can load it.
        """
        shared = dataclasses.fields(TransformerConfig)
        return BartConfig(**{field.name: getattr(self, field.name) for field in shared})
