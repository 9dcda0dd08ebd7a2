"""Random parameters from NumPy, as JAX's initialisers take seconds to compile."""

import jax
import numpy as np

from ringkas.models.network import param_shapes


def random_params(config):
    random = np.random.default_rng(0)

    def draw(path, like):
        if path[-1].key == "scale":
            return np.ones(like.shape, np.float32)
        # T5 does not scale attention's scores, so its queries start smaller.
        fan_in = like.size if path[-2].key == "query" else like.shape[0]
        stddev = fan_in**-0.5 if path[-1].key == "kernel" else 1
        return random.normal(0, stddev, like.shape).astype(np.float32)

    return jax.tree.map_with_path(draw, param_shapes(config.build()))
