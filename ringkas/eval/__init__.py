"""The predictor, the embedder, comparisons of systems, and evaluation through SeqIO."""

from etils import epy

# Each is imported on first use, as `compare` needs no JAX.
with epy.lazy_api_imports(globals()):
    from ringkas.eval.comparison.systems import compare
    from ringkas.eval.embedder import Embedder
    from ringkas.eval.predictor import Predictor

__all__ = ["Embedder", "Predictor", "compare"]
