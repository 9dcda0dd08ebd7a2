"""KeyBERT's method (Grootendorst, 2020): the phrases whose vectors lie nearest the text's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ringkas.corpus import Article
from ringkas.errors import UserError, require_number
from ringkas.extract.candidates import group, noun_phrases, ranking, surface_form
from ringkas.extract.document import analyze
from ringkas.extract.pipeline import Extractor, Method

EMBEDDING_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# From texts and their language to [texts, width].
Embed = Callable[[Sequence[str], str], np.ndarray]

_MOST_PHRASES = 500  # The commonest. Each costs a pass through the encoder.
_CHARACTERS_READ = 20_000  # More than any encoder's positions hold.


@dataclass(frozen=True, kw_only=True)
class Embedding(Method):
    embed: Embed | None = None
    diversity: float = 0.0  # The penalty on a phrase that is similar to one already chosen.

    workers = 1  # The encoder uses every core, or an accelerator that only one process can hold.

    def extractor(self) -> Extractor:
        require_number("--diversity", self.diversity, float, least=0, most=1)
        if self.embed is None:
            raise UserError(
                "embedding needs an encoder. Give embed=ringkas.eval.Embedder(name).means."
            )
        return partial(_nearest, self.embed, self.diversity)


def _nearest(embed: Embed, diversity: float, article: Article, top: int) -> list[str]:
    document = analyze(article)
    candidates = group(noun_phrases(document), document.stems)
    commonest = ranking(candidates, candidates.counts)[:_MOST_PHRASES]
    phrases = [surface_form(document, candidates, phrase) for phrase in commonest]
    if not phrases:
        return []
    vectors = embed([document.text[:_CHARACTERS_READ], *phrases], article.language)
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return [phrases[index] for index in _mmr(vectors[1:], vectors[0], diversity, top)]


def _mmr(phrases: np.ndarray, text: np.ndarray, diversity: float, top: int) -> list[int]:
    """Picks among unit vectors by maximal marginal relevance (Carbonell and Goldstein, 1998)."""
    relevance = phrases @ text
    chosen, redundancy = [int(relevance.argmax())], np.full(len(phrases), -1.0)
    while len(chosen) < min(top, len(phrases)):
        redundancy = np.maximum(redundancy, phrases @ phrases[chosen[-1]])
        scores = (1 - diversity) * relevance - diversity * redundancy
        scores[chosen] = -np.inf
        chosen.append(int(scores.argmax()))
    return chosen
