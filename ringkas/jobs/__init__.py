"""The train, evaluate and infer jobs, as plain functions and as gin configures them."""

from ringkas.checkpoints.export import export
from ringkas.jobs.data import Data
from ringkas.jobs.evaluation import evaluate, infer
from ringkas.jobs.model import Model
from ringkas.jobs.training import train
from ringkas.models.hardware import Hardware
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training

__all__ = [
    "Data",
    "Hardware",
    "Model",
    "Optimizer",
    "Training",
    "evaluate",
    "export",
    "infer",
    "train",
]
