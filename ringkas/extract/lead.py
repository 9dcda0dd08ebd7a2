"""Lead-N: an article's first sentences."""

from collections.abc import Iterable

from ringkas.corpus import Article
from ringkas.text import sentence_spans


def lead(article: Article, top: int) -> str:
    return join_sentences(article.article, sentence_spans(article.article, article.language)[:top])


def join_sentences(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """One line, with a space between sentences unless the text has none there, as in Chinese."""
    pieces, last_end = [], None
    for start, end in spans:
        pieces.append(text[start:end] if last_end in (None, start) else f" {text[start:end]}")
        last_end = end
    return "".join(pieces)
