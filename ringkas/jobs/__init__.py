"""The jobs, as plain functions and as gin configures them."""

from etils import epy

# Each is imported on first use: most load JAX, which `corpus_stats` does not need.
with epy.lazy_api_imports(globals()):
    from ringkas.checkpoints.export import export
    from ringkas.devices.hardware import Hardware
    from ringkas.jobs.corpus_description import corpus_stats
    from ringkas.jobs.data import Data
    from ringkas.jobs.decoding_tuning import tune_decoding
    from ringkas.jobs.evaluation import evaluate, infer
    from ringkas.jobs.experiments.job import experiment, experiment_commands
    from ringkas.jobs.model import Model
    from ringkas.jobs.training import train
    from ringkas.train.optimizer import Optimizer
    from ringkas.train.settings import Training

__all__ = [
    "Data",
    "Hardware",
    "Model",
    "Optimizer",
    "Training",
    "corpus_stats",
    "evaluate",
    "experiment",
    "experiment_commands",
    "export",
    "infer",
    "train",
    "tune_decoding",
]
