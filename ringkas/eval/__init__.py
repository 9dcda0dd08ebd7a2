"""The predictor, and evaluation through SeqIO."""

from ringkas.eval.predictor import Predictor

__all__ = ["Predictor"]
