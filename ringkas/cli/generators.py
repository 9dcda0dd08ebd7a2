"""Opens a run or a CTranslate2 export for `predict` and `serve`. Only a run loads JAX."""

import argparse
import functools
from typing import Any

from ringkas.checkpoints.weights import Weights, open_weights
from ringkas.cli.process import quiet_libraries, tune_process
from ringkas.decoding.generator import engine_for
from ringkas.errors import require_number
from ringkas.eval.predictor import Predictor

_tune_once = functools.cache(tune_process)  # A server opens its runs again at each reload.


def add_hardware_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dtype", default="auto", help="auto, bfloat16 or float32 (default: %(default)s)")
    add(
        "--batch-size",
        type=int,
        metavar="N",
        help="articles at once on each device; fewer need less memory (default: 16 on a CPU)",
    )


def hardware_settings(flags: argparse.Namespace) -> dict[str, Any]:
    if flags.batch_size is None:
        return {"dtype": flags.dtype}
    require_number("--batch-size", flags.batch_size, int, least=1)
    return {"dtype": flags.dtype, "decode_batch_size": flags.batch_size}


def open_model(path: str) -> Weights:
    quiet_libraries()
    return open_weights(path, ours=True)


def open_generator(model: str | Weights, flags: argparse.Namespace, **options: Any) -> Predictor:
    """Returns the predictor. `options` are `Predictor`'s."""
    hardware = hardware_settings(flags)
    weights = model if isinstance(model, Weights) else open_model(model)
    if engine_for(weights).uses_jax:
        _tune_once()
    return Predictor(weights, hardware=hardware, **options)
