"""Experiments small enough for a test."""

import json

from ringkas.cli.main import main
from ringkas.errors import UserError

TINY = (
    "--gin_file=models/tiny.gin",
    "--gin.T5Config.num_encoder_layers=1",
    "--gin.T5Config.num_decoder_layers=1",
    "--gin.TASK_FEATURE_LENGTHS={'inputs': 64, 'targets': 24}",
    "--gin.TRAIN_STEPS=4",
    "--gin.BATCH_SIZE=4",
    "--gin.EVAL_PERIOD=0",
    "--gin.DTYPE=float32",
    "--gin.Decoding.beam_size=1",
    "--gin.Experiment.resamples=200",
    "--gin.Experiment.fitted_lead=False",
)


def experiment(name, corpus, output, *more):
    """The command's arguments. `more` wins."""
    return ["experiment", name, "--data", corpus, "--output", output, *TINY, *more]


def definition(path, rows, *lines):
    path.write_text("\n".join([f"Experiment.rows = {rows!r}", *lines]), encoding="utf-8")
    return path


def results(folder):
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


def in_this_process(arguments):
    """Stands in for `run_command`: loading TensorFlow for each run would take most of the time."""
    if status := main(arguments):
        raise UserError(f"Status {status}.")
