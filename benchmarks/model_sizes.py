"""The sizes of models, for benchmarks that need no weights."""

import dataclasses

# Vocabulary, width, heads, feed-forward width, layers.
MODELS = {
    "tiny": (512, 128, 2, 256, 1),
    "flan_t5_small": (32128, 512, 6, 1024, 8),
    "flan_t5_base": (32128, 768, 12, 2048, 12),
    "mt5_small": (250112, 512, 6, 1024, 8),
    "mt5_base": (250112, 768, 12, 2048, 12),
    "mt5_large": (250112, 1024, 16, 2816, 24),
    "mt5_xl": (250112, 2048, 32, 5120, 24),
}


def t5_config(model, layers=None):
    from ringkas.models.t5 import T5Config

    vocab, width, heads, mlp, all_layers = MODELS[model]
    return T5Config(
        vocab_size=vocab,
        embed_dim=width,
        num_heads=heads,
        head_dim=64,
        mlp_dim=mlp,
        num_encoder_layers=layers or all_layers,
        num_decoder_layers=layers or all_layers,
    )


def network_config(model, layers=None):
    """Returns one of `MODELS`, or the network of a packaged model file, with at most `layers`."""
    if model in MODELS:
        return t5_config(model, layers)
    from ringkas.jobs import Model, gin_config, gin_jobs

    gin_config.parse([f"models/{model}.gin"], [], [])
    gin_config.drop_unset()
    config = gin_jobs.bound(Model).config
    depths = (name for name in vars(config) if name.endswith("_layers") and layers)
    return dataclasses.replace(config, **{x: min(layers, getattr(config, x)) for x in depths})


def one_model_of_each_family():
    """Returns the names of packaged model files: the narrowest real one of each family."""
    from ringkas.jobs.gin_config import CONFIGS

    names = sorted(file.stem for file in CONFIGS.glob("models/*.gin") if file.stem != "tiny")
    configs = {name: network_config(name) for name in names}
    widest_first = sorted(names, key=lambda name: -configs[name].embed_dim)
    return sorted({configs[name].family: name for name in widest_first}.values())
