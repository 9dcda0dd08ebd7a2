"""The predictor, the embedder, and evaluation through SeqIO."""

from ringkas.eval.embedder import Embedder
from ringkas.eval.predictor import Predictor

__all__ = ["Embedder", "Predictor"]
