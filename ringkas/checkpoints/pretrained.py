"""What other tools' weights have in common: they may lack the markers, a decoder and a task."""

import dataclasses
import logging
from functools import cached_property

import jax
from jax.sharding import Mesh

from ringkas.checkpoints.embedding_rows import with_mask_id
from ringkas.checkpoints.weights import Weights
from ringkas.devices.partitioning import device_put
from ringkas.models.bert import BertConfig
from ringkas.models.masked_lm import MaskedLMConfig
from ringkas.models.network import NetworkConfig, Params, init_params, param_shapes, param_shardings
from ringkas.spec.model import ARTICLE_SLOT, ModelSpec, default_decoding, default_prompts

_logger = logging.getLogger(__name__)
_DECODER_SIZES = ("num_decoder_layers", "decoder_heads", "decoder_mlp_dim")


class PretrainedWeights(Weights):
    """A source supplies `vocabulary`, `has_markers`, `stored_config` and `read_stored`."""

    vocabulary_advice = ""  # What to do if the vocabulary seems to be another model's.

    @cached_property
    def stored_config(self) -> NetworkConfig:
        raise NotImplementedError

    def read_stored(self) -> tuple[NetworkConfig, Params]:
        """Returns the network as it was saved. A bare encoder's has no `decoder`."""
        raise NotImplementedError

    @cached_property
    def marker_in_source(self) -> bool:
        return self._hints.marker_in_source

    @cached_property
    def spec(self) -> ModelSpec:
        """It writes any field that it is not given, and is asked by a prompt or else a marker."""
        given, own = list(self._hints.given), dict(self.vocabulary.own_fields)
        prompts = {} if self.has_markers else default_prompts(own) | dict(self._hints.prompts)
        return ModelSpec(
            fields={
                field: [given] for field in self.vocabulary.target_marker_ids if field not in given
            },
            own_fields=own,
            decoding=default_decoding(own),
            marker_in_source=self.marker_in_source,
            prompts={field: _with_article(prompt) for field, prompt in prompts.items()},
        )

    @cached_property
    def config(self) -> NetworkConfig:
        return self._completed(self.stored_config)

    @cached_property
    def has_decoder(self) -> bool:
        return bool(self.stored_config.num_decoder_layers)

    def read(self) -> tuple[NetworkConfig, Params]:
        stored, params = self.read_stored()
        config, vocabulary = self._completed(stored), self.vocabulary
        if not vocabulary.first_marker_id - 100 <= config.vocab_size < 2 * vocabulary.size:
            _logger.warning(
                "%s embeds %d tokens, and the vocabulary has %d: it is probably another model's.%s",
                self.name,
                config.vocab_size,
                vocabulary.first_marker_id,
                self.vocabulary_advice,
            )
        return config, params

    def load(self, mesh: Mesh, fully_sharded: bool = False) -> tuple[NetworkConfig, Params]:
        config, params = self.read()
        network = config.build()
        if missing := ", ".join(param_shapes(network).keys() - params.keys()):
            _logger.warning("%s has no %s, which is therefore random.", self.name, missing)
            params = jax.device_get(init_params(network, jax.random.key(0))) | params
        return config, device_put(params, param_shardings(network, mesh, fully_sharded))

    def _completed(self, config: NetworkConfig) -> NetworkConfig:
        """Gives a masked model its mask token, and a bare encoder the model file's decoder."""
        if isinstance(config, MaskedLMConfig):
            return with_mask_id(config, self.vocabulary)
        if not isinstance(config, BertConfig) or config.num_decoder_layers:
            return config
        wanted = self._hints.config if isinstance(self._hints.config, BertConfig) else BertConfig
        sizes = {name: getattr(wanted, name) for name in _DECODER_SIZES}
        if config.embed_dim % sizes["decoder_heads"]:
            sizes["decoder_heads"] = config.num_heads
        return dataclasses.replace(config, **sizes)


def _with_article(prompt: str) -> str:
    return prompt if ARTICLE_SLOT in prompt else f"{prompt} {ARTICLE_SLOT}"
