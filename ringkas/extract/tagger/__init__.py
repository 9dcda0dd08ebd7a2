"""A supervised tagger that ranks a newsroom's known tags together with new phrases from the text.

Start at `model.py`. It finds similar articles in `training_index`, draws `proposals` from them and
from the text, computes their `features`, and sorts them with the `ranker`. `fitting.py` trains it,
and `method.py` has its options.
"""

from ringkas.extract.tagger.rules import TagRules
from ringkas.extract.tagger.storage import load_tagger

__all__ = ["TagRules", "load_tagger"]
