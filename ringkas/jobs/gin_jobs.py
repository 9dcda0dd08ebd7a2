"""The names that gin files may bind, and the jobs made from those bindings."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import gin

from ringkas.checkpoints.tuned_decoding import TUNED_FILE, TUNED_SETTINGS
from ringkas.checkpoints.weights import step_in_name
from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError
from ringkas.files import absolute
from ringkas.jobs import gin_config
from ringkas.jobs.data import Data, corpus_options
from ringkas.jobs.evaluation import evaluate, infer
from ringkas.jobs.job import Job
from ringkas.jobs.model import Model
from ringkas.jobs.training import train
from ringkas.models import FAMILIES
from ringkas.spec.decoding import Changes, Decoding
from ringkas.spec.model import default_decoding
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training

_Settings = TypeVar("_Settings")
JOB_CLASSES = Model, Data, Training, Optimizer, Hardware

# `register` leaves them as they are, so a call from Python never meets a binding.
for _class in (*JOB_CLASSES, Decoding, *FAMILIES.values()):
    gin.register(_class, module="ringkas")
gin.register(train, module="ringkas", allowlist=["model_dir"])
gin.register(
    evaluate, module="ringkas", allowlist=["checkpoint", "output_dir", "split", "all_checkpoints"]
)
gin.register(infer, module="ringkas", allowlist=["checkpoint", "output_dir", "split", "mode"])


def parse_job(
    name: str, files: Sequence[str], bindings: Sequence[str], search_paths: Sequence[str]
) -> None:
    """Parses a job. A run's own `config.gin` does not undo the decoding that was tuned since."""
    gin_config.parse(files, bindings, search_paths)
    checkpoint = None if name == "train" else gin_config.bound_value(f"{name}.checkpoint")
    if not isinstance(checkpoint, str):
        return
    named = absolute(checkpoint)
    run = named if step_in_name(named) is None else named.parent

    def forget_tuned_settings(file: str) -> None:  # The checkpoint has them, tuned or not.
        if os.path.realpath(absolute(file)) == os.path.realpath(run / "config.gin"):
            gin_config.unbind_values("ringkas.Decoding", *TUNED_SETTINGS)

    if any(run.glob(f"checkpoint_*/{TUNED_FILE}")):
        gin_config.parse(files, bindings, search_paths, forget_tuned_settings)


def run_job(name: str, **options: bool) -> Any:
    """Runs `train`, `evaluate` or `infer` as the parsed gin files and bindings describe it.

    `options` are the keywords of `train` that gin does not bind.
    """
    with _without_gin_trace():
        if name == "train":
            return _train(options)
        if name == "evaluate":
            return _run_on_split(evaluate, "runs/eval.gin")
        return _run_on_split(infer, "runs/infer.gin")


def bound_job(**data: Any) -> Job:
    """Returns the job that gin has parsed. The keywords replace bindings of `Data`."""
    gin_config.drop_unset()
    return Job(
        model=bound(Model),
        data=bound(Data, **data),
        training=bound(Training),
        optimizer=bound(Optimizer),
        hardware=bound(Hardware),
        decoding=_bound_decoding(),
    )


def bound(settings: type[_Settings], **changes: Any) -> _Settings:
    """Makes a class of settings from its bindings. The keywords replace some."""
    with _without_gin_trace():
        return settings(**(gin.get_bindings(settings) | changes))


def bind_corpora(corpora: Any = None) -> None:
    """Binds `corpora`, or those that are bound, with absolute paths, so they hold in any folder."""
    corpora = corpora or gin_config.bound_value("Data.corpora")
    if corpora and isinstance(corpora, dict):
        options = corpus_options(corpora)
        for each in options.values():
            each["dir"] = str(absolute(each["dir"]))
        gin_config.set_macro("CORPORA", options)
        gin.parse_config("Data.corpora = %CORPORA")


def _train(options: dict[str, Any]) -> None:
    _check_parsed(train, "runs/finetune.gin")
    with contextlib.suppress(ValueError):  # So that `config.gin` works from any folder.
        if isinstance(data_dir := gin.query_parameter("%DATA_DIR"), str):
            gin.bind_parameter("%DATA_DIR", str(absolute(data_dir)))
    bind_corpora()
    config_text = gin_config.config_text()
    arguments = _arguments(train, required=["model_dir"])
    train(**arguments, **vars(bound_job()), config_text=config_text, **options)


def _run_on_split(function: Callable[..., Any], run_file: str) -> Any:
    _check_parsed(function, run_file)
    arguments = _arguments(function, required=["checkpoint", "output_dir"])
    return function(
        **arguments,
        model=bound(Model, initial_checkpoint=arguments["checkpoint"]),
        data=bound(Data),
        hardware=bound(Hardware),
        decoding=_bound_decoding(),
    )


def _check_parsed(function: Callable[..., Any], run_file: str) -> None:
    if not gin.get_bindings(function, resolve_references=False):
        raise UserError(f"No gin file describes this job. Add --gin_file={run_file}.")
    gin_config.check_macros()


def _arguments(function: Callable[..., Any], required: list[str]) -> dict[str, Any]:
    """Returns a job function's own bindings. Refuses them if a `required` folder is missing."""
    unset = gin_config.drop_unset()
    arguments = gin.get_bindings(function)
    for parameter in required:
        if not arguments.get(parameter):
            binding = f"{function.__name__}.{parameter}"
            macro = unset.get(binding, binding)
            raise UserError(f"{macro} is not set. Add --gin.{macro}=FOLDER.")
    return arguments


def _bound_decoding() -> Changes:
    fields = default_decoding(gin.get_bindings(Data).get("fields", ()))
    return {field: gin.get_bindings(f"{field}/ringkas.Decoding") for field in fields}


@contextlib.contextmanager
def _without_gin_trace() -> Iterator[None]:
    """Strips the list of calls that gin appends to an error, which would bury the message."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).partition("\n  In call to configurable")[0]) from error
