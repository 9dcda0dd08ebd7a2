"""Runs training and prediction in child processes, which free their memory and devices on exit."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ringkas.checkpoints.run_weights import RunWeights
from ringkas.checkpoints.weights import Weights
from ringkas.corpus import read_articles, write_articles
from ringkas.corpus.article import Fields
from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError
from ringkas.eval import Embedder, Predictor
from ringkas.eval.decoding_trials import Judge, try_decoding
from ringkas.extract import extract
from ringkas.files import write_text
from ringkas.jobs.experiments import STEP_FLAG
from ringkas.jobs.model import Model
from ringkas.signals import PARENT_VARIABLE
from ringkas.spec.decoding import Changes
from ringkas.train.stopping import StopRequest

_ERROR = "ringkas: error: "
_logger = logging.getLogger(__name__)


def run_command(arguments: Sequence[str]) -> None:
    """Runs a `ringkas` command, and raises its error. On SIGTERM or Ctrl-C, stops it first."""
    request = StopRequest()
    variables = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONIOENCODING": "utf-8",
        PARENT_VARIABLE: str(os.getpid()),
    }
    with (
        request.listening(),
        request.at_once(True),
        subprocess.Popen(
            [sys.executable, "-P", "-m", "ringkas", *arguments],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        try:
            reason = _relay(process)
        except (KeyboardInterrupt, SystemExit):
            process.terminate()  # Training saves a checkpoint first.
            _relay(process)
            raise
        finally:
            process.kill()
    if process.returncode < 0:
        raise UserError(
            f"Its process was ended by signal {-process.returncode}. If memory ran out, raise "
            "NUM_MICROBATCHES or lower Hardware.decode_batch_size."
        )
    if process.returncode:
        raise UserError(reason or f"Its process ended with status {process.returncode}.")


def _relay(process: subprocess.Popen[str]) -> str:
    """Prints a process's output until it ends. Returns its error message, or else its last line."""
    message = last = ""
    for line in filter(str.strip, process.stdout or ()):
        if _ERROR in line:
            message = line.partition(_ERROR)[2].strip()
        else:
            last = line.strip()
            print(line.rstrip(), file=sys.stderr, flush=True)
    process.wait()
    return message or last


def predict_in_child(step: str, articles: Any, output: Any, **options: Any) -> None:
    """Calls `run_step` in a child process."""
    record = {"step": step, "articles": str(articles), "output": str(output), **options}
    run_command(["experiment", STEP_FLAG, json.dumps(record)])


def run_step(step: str, articles: str, output: str, own_fields: Fields, **options: Any) -> None:
    """Writes the `embedding` method's predictions, a model's, or a model's tuned decoding."""
    inputs = read_articles(articles, require_body=False, fields=own_fields)
    if step == "embed":
        embed = Embedder(options.pop("encoder")).means
        write_articles(extract(inputs, embed=embed, keep_leaks=True, **options), output)
    elif step == "tune":
        judge = Judge(**options.pop("judge"))
        predictor, weights, fields = _open_model(own_fields, **options)
        decoding = options["decoding"]
        for field, result in try_decoding(predictor, weights, inputs, fields, judge).items():
            if winner := result.winner:
                _logger.info(
                    "%s gains %.2f on dev from %s.", result.metric, winner.gain, winner.settings
                )
                decoding[field] |= winner.settings
            else:
                _logger.info("No decoding gains %s beyond noise on dev.", result.metric)
        write_text(output, json.dumps(decoding, indent=2) + "\n")
    else:
        predictor, _, fields = _open_model(own_fields, **options)
        write_articles(predictor.predict(inputs, fields), output)


def _open_model(
    own_fields: Fields,
    model: Mapping[str, Any],
    hardware: Mapping[str, Any],
    fields: Sequence[str],
    decoding: Changes,
    withheld: Sequence[str] = (),
    given: Sequence[str] = (),
    marker_in_source: bool = False,
    lengths: Mapping[str, int] | None = None,
) -> tuple[Predictor, Weights, list[str]]:
    """Opens a run's checkpoint, or weights that the last three tell how to ask.

    It also returns those of the `fields` that they can write.
    """
    weights = Model(**model).open_untrained(own_fields, marker_in_source, given)
    if isinstance(weights, RunWeights):  # Only what the row says may decide its predictions.
        weights.spec = replace(weights.spec, decoding=weights.untuned_spec.decoding)
    weights.spec = weights.spec.without_inputs(withheld)
    wanted = {**weights.spec.lengths, **(lengths or {})}
    weights.spec = weights.spec.with_lengths(weights.config.fit_lengths(wanted))
    predictor = Predictor(weights, decoding=decoding, hardware=Hardware(**hardware))
    if not (learned := [field for field in fields if field in predictor.fields]):
        raise UserError(
            f"{weights.name} did not learn to write {' or '.join(fields)} for our articles. Mix in "
            "a task that does, or score the run with `ringkas eval`."
        )
    return predictor, weights, learned
