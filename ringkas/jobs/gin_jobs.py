"""The names that gin files may bind, and the jobs made from those bindings."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gin

from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError
from ringkas.files import absolute
from ringkas.jobs import gin_config as gin_config
from ringkas.jobs.data import Data
from ringkas.jobs.evaluation import evaluate, infer
from ringkas.jobs.model import Model
from ringkas.jobs.training import train
from ringkas.models import FAMILIES
from ringkas.spec.decoding import Decoding
from ringkas.spec.model import DEFAULT_DECODING
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training

_SETTINGS = {
    "model": Model,
    "data": Data,
    "training": Training,
    "optimizer": Optimizer,
    "hardware": Hardware,
}
# Each job, the run file that binds it, and the parameters that gin may bind.
_JOBS: dict[str, tuple[Callable[..., Any], str, list[str]]] = {
    "train": (train, "runs/finetune.gin", ["model_dir"]),
    "evaluate": (
        evaluate,
        "runs/eval.gin",
        ["checkpoint", "output_dir", "split", "all_checkpoints"],
    ),
    "infer": (infer, "runs/infer.gin", ["checkpoint", "output_dir", "split", "mode"]),
}
_REQUIRED = ("model_dir", "checkpoint", "output_dir")

# `register` leaves them as they are, so a call from Python never meets a binding.
for _settings in (*_SETTINGS.values(), Decoding, *FAMILIES.values()):
    gin.register(_settings, module="ringkas")
for _job, _, _allowed in _JOBS.values():
    gin.register(_job, module="ringkas", allowlist=_allowed)


def run_job(name: str, **options: Any) -> Any:
    """Runs `train`, `evaluate` or `infer` as the parsed gin files and bindings describe it."""
    job, run_file, _ = _JOBS[name]
    if not gin.get_bindings(job, resolve_references=False):
        raise UserError(f"No gin file describes this job. Add --gin_file={run_file}.")
    gin_config.check_macros()
    with contextlib.suppress(ValueError):  # So that `config.gin` works from any folder.
        if isinstance(data_dir := gin.query_parameter("%DATA_DIR"), str):
            gin.bind_parameter("%DATA_DIR", str(absolute(data_dir)))
    config_text = gin_config.config_text()
    unset = gin_config.drop_unset()

    parameters = inspect.signature(job).parameters
    with without_gin_trace():
        arguments = gin.get_bindings(job)
        for parameter in _JOBS[name][2]:
            if parameter in _REQUIRED and not arguments.get(parameter):
                macro = unset.get(f"{name}.{parameter}", f"{name}.{parameter}")
                raise UserError(f"{macro} is not set. Add --gin.{macro}=FOLDER.")
        for parameter, settings in _SETTINGS.items():
            if parameter in parameters:
                bound = gin.get_bindings(settings)
                if settings is Model and "checkpoint" in arguments:
                    bound["initial_checkpoint"] = arguments["checkpoint"]
                arguments[parameter] = settings(**bound)
    arguments["decoding"] = bound_decoding()
    if "config_text" in parameters:
        arguments["config_text"] = config_text
    with without_gin_trace():
        return job(**arguments, **options)


def bound_decoding() -> dict[str, dict[str, Any]]:
    """Returns the `Decoding` settings that gin binds, by field."""
    return {field: gin.get_bindings(f"{field}/ringkas.Decoding") for field in DEFAULT_DECODING}


@contextlib.contextmanager
def without_gin_trace() -> Iterator[None]:
    """Strips the list of calls that gin appends to an error, which would bury the message."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).partition("\n  In call to configurable")[0]) from error
