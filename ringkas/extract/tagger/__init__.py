"""A supervised tagger that ranks a newsroom's known tags together with new phrases from the text.

`memory` keeps the training articles, `options` proposes, `features` describes, `ranker` decides.
"""

from ringkas.extract.tagger.fitting import fit_tagger
from ringkas.extract.tagger.storage import load_tagger, save_tagger

__all__ = ["fit_tagger", "load_tagger", "save_tagger"]
