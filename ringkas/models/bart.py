"""mBART-50 and BART."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar

from ringkas.models.transformer import StackConfig, TransformerConfig


@dataclass(frozen=True, kw_only=True)
class BartConfig(TransformerConfig):
    """The sizes of mBART, or of BART, which turns `pre_norm` and `scale_embeddings` off."""

    family: ClassVar[str] = "bart"
    max_positions: int = 1024
    pre_norm: bool = True
    scale_embeddings: bool = True

    def stacks(self) -> tuple[StackConfig, StackConfig]:
        encoder = StackConfig(
            embed_dim=self.embed_dim,
            num_heads=self.num_heads,
            mlp_dim=self.mlp_dim,
            num_layers=self.num_encoder_layers,
            max_positions=self.max_positions,
            activation=self.activation,
            pre_norm=self.pre_norm,
            position_offset=2,
            scale_embeddings=self.scale_embeddings,
        )
        decoder = dataclasses.replace(
            encoder,
            num_heads=self.decoder_heads,
            mlp_dim=self.decoder_mlp_dim,
            num_layers=self.num_decoder_layers,
        )
        return encoder, decoder
