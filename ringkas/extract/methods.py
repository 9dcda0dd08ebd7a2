"""The table of extraction methods. To add one, write its file and add a line here."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from etils import epath

from ringkas.corpus import Article
from ringkas.extract.embedding import Embed, embedding
from ringkas.extract.frequent import fit_frequent
from ringkas.extract.graph_ranking import multipartite, textrank
from ringkas.extract.rake import rake
from ringkas.extract.summaries import lead, oracle
from ringkas.extract.tagger import fit_tagger, load_tagger, save_tagger
from ringkas.extract.tfidf import fit_tfidf
from ringkas.extract.yake import yake

# From an article, and how many to pick, to a summary or ranked phrases. It keeps no state.
Extractor = Callable[[Article, int], str | list[str]]


@dataclass(frozen=True)
class Method:
    """How a method gets its `Extractor`: one of `ready`, `fit` and `embeds` is set."""

    ready: Extractor | None = None
    fit: Callable[[Iterable[Article]], Extractor] | None = None
    load: Callable[[epath.PathLike], Extractor] | None = None
    save: Callable[[Any, epath.PathLike], None] | None = None
    embeds: Callable[[Embed, float, Article, int], list[str]] | None = None
    top: int = 10  # The default of --top.
    fits_on_input: bool = False  # Without --fit, it is fitted on the articles to extract from.
    reads_summary: bool = False

    @property
    def learns(self) -> bool:
        """Whether it needs training articles with keyphrases."""
        return bool(self.fit) and not self.fits_on_input

    def takes(self, option: str) -> bool:
        return bool({"fit": self.fit, "embed": self.embeds}[option])


METHODS = {
    "lead": Method(lead, top=1),
    "oracle": Method(oracle, top=sys.maxsize, reads_summary=True),
    "rake": Method(rake),
    "tfidf": Method(fit=fit_tfidf, fits_on_input=True),
    "yake": Method(yake),
    "textrank": Method(textrank),
    "multipartite": Method(multipartite),
    "embedding": Method(embeds=embedding),
    "frequent": Method(fit=fit_frequent),
    "tagger": Method(fit=fit_tagger, load=load_tagger, save=save_tagger),
}
