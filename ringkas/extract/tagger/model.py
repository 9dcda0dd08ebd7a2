"""The fitted tagger."""

from dataclasses import dataclass

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.candidates import content_words
from ringkas.extract.fitted import Fitted
from ringkas.extract.tagger.features import features_of
from ringkas.extract.tagger.memory import Memory
from ringkas.extract.tagger.options import options_for
from ringkas.extract.tagger.ranker import Ranker
from ringkas.text import normal_form

_TAGS_PER_WORD = 3  # A text of a word or two is no ground for ten tags.


@dataclass(frozen=True)
class Tagger(Fitted[Memory]):
    ranker: Ranker

    def __call__(self, article: Article, top: int) -> list[str]:
        memory = self.learnt(article.language)
        options = options_for(article, memory)
        top = min(top, _TAGS_PER_WORD * int(content_words(options.document).sum()))
        if not top or not len(options.stem_keys):
            return []
        scores = self.ranker.scores(features_of(options, memory))
        chosen: dict[str, str] = {}
        stems = set()
        for option in np.argsort(-scores, kind="stable").tolist():
            # Editors' own tags may differ by an ending. A new phrase must say something new.
            if option < len(options.tags) or options.stem_keys[option] not in stems:
                spelling = options.spelling(option, memory)
                chosen.setdefault(normal_form(spelling), spelling)
                stems.add(options.stem_keys[option])
            if len(chosen) == top:
                break
        return list(chosen.values())
