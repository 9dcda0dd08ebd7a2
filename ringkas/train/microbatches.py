"""Chooses the fewest microbatches with which a step fits in each device's memory."""

import logging
import math
from collections.abc import Callable, Sequence

import jax
from flax.traverse_util import flatten_dict

from ringkas.devices.memory import bytes_per_device, is_out_of_memory
from ringkas.models.layers import Attention, Dense
from ringkas.models.network import param_shapes
from ringkas.train.shapes import Shape
from ringkas.train.step import Trainer

_logger = logging.getLogger(__name__)
_USABLE = 0.94  # The rest is for the gaps between allocations, and for the next batch.
_LEAST_OF_BOUND = 1 / 10  # About what activations take at best. It only guides the first try.


def fewest_microbatches(
    trainer: Trainer, shapes_of: Callable[[int], Sequence[Shape]], memory: int
) -> Sequence[Shape]:
    """Returns the shapes with the fewest microbatches that fit in `memory`, or else with the most.

    `shapes_of` gives a job's shapes in at least so many microbatches. A step takes minutes to
    compile, so the search compiles none that surely fits, and tries the likeliest count next.
    """
    articles = trainer.training.batch_size // trainer.mesh.shape["data"]
    limit = _USABLE * memory
    fixed = trainer.state_memory() + bytes_per_device(trainer.abstract_state.params)
    fewest = shapes_of(1)
    count = fewest[0].microbatches
    if count == articles or max(memory_bound(trainer, shape) for shape in fewest) <= limit:
        return fewest

    untried = [each for each in range(count, articles + 1) if articles % each == 0]
    chosen = shapes_of(articles)
    # What the activations would take in one microbatch.
    activations = _LEAST_OF_BOUND * count * _activations_bound(trainer, fewest[0])
    while untried and fixed <= limit:
        count = next((n for n in untried if fixed + activations / n <= limit), untried[-1])
        shapes = shapes_of(count)
        _logger.info("Compiling a step with NUM_MICROBATCHES=%d, to see if it fits.", count)
        needed = _needed(trainer, shapes, limit)
        if needed <= limit:
            chosen = shapes
            untried = [each for each in untried if each < count]
        else:
            untried = [each for each in untried if each > count]
        activations = count * (needed - fixed) if math.isfinite(needed) else 2 * count * limit
    return chosen


def memory_bound(trainer: Trainer, shape: Shape) -> int:
    """Returns more bytes than a step needs on each device. It compiles nothing."""
    whole = sum(x.size for x in jax.tree.leaves(param_shapes(trainer.network)))
    # A gathered copy of the parameters, a gradient, and the gradients' sum.
    return trainer.state_memory() + 3 * 4 * whole + _activations_bound(trainer, shape)


def _activations_bound(trainer: Trainer, shape: Shape) -> int:
    """Counts as if each token passed each layer, and all was kept three times in float32."""
    config, backend = trainer.network.config, trainer.network.backend
    params = flatten_dict(param_shapes(trainer.network))
    kernels = [path for path in params if Dense.is_kernel(path) and config.group_of(path) != "head"]
    features = sum(sum(params[path].shape) for path in kernels)
    dense = (shape.source_tokens + shape.target_tokens) * features
    attentions = sum(map(Attention.is_kv_kernel, kernels)) // 2
    pairs = sum(count * (length + shape.target_length) ** 2 for count, length in shape.tiers)
    scores = attentions * config.num_heads * pairs
    logits = min(shape.target_tokens * config.vocab_size, backend.max_logits)
    return 3 * 4 * (dense + scores + logits)


def _needed(trainer: Trainer, shapes: Sequence[Shape], limit: float) -> float:
    """Returns the most that a shape needs, or what the first needs that is above `limit`."""
    most = 0
    try:
        for shape in shapes:
            most = max(most, trainer.step_memory(shape))
            if most > limit:
                break
    except jax.errors.JaxRuntimeError as error:  # A GPU's compiler runs some of the kernels.
        if not is_out_of_memory(error):
            raise
        return math.inf
    return most
