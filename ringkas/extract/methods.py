"""The table of extraction methods, and `extract`. A new method is a file and a line here."""

from collections.abc import Iterable, Iterator
from typing import Any

from ringkas.corpus import Article
from ringkas.errors import UserError, unknown_name
from ringkas.extract.embedding import Embedding
from ringkas.extract.frequent import Frequent
from ringkas.extract.graph_ranking import multipartite, textrank
from ringkas.extract.lead import Lead
from ringkas.extract.pipeline import Method, plain
from ringkas.extract.rake import rake
from ringkas.extract.summaries import Oracle
from ringkas.extract.tagger.method import Tagging
from ringkas.extract.tfidf import TfIdf
from ringkas.extract.yake import yake

METHODS: dict[str, type[Method]] = {
    "lead": Lead,
    "oracle": Oracle,
    "rake": plain(rake),
    "tfidf": TfIdf,
    "yake": plain(yake),
    "textrank": plain(textrank),
    "multipartite": plain(multipartite),
    "embedding": Embedding,
    "frequent": Frequent,
    "tagger": Tagging,
}


def extract(articles: Iterable[Article], method: str, **options: Any) -> Iterator[Article]:
    """Streams one prediction for each article, in order. Fitting and saving happen at the call.

    `options` are the fields of the method's class in `METHODS`, and None stands for the default.
    Another method's option is refused, unless it is left at its default.
    """
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    own = {}
    for option, value in options.items():
        takers = methods_taking(option)
        if not takers:
            raise UserError(f"No extraction method has the option {option!r}.")
        if value is None:
            continue
        if method in takers:
            own[option] = value
        elif value != getattr(METHODS[takers[0]], option):
            flag, able = option.replace("_", "-"), ", ".join(takers)
            raise UserError(f"{method} cannot use --{flag}. Leave it out, or choose from: {able}.")
    chosen = METHODS[method](**own)
    return chosen.predictions(chosen.inputs(articles))


def methods_taking(option: str) -> list[str]:
    return [name for name, method in METHODS.items() if method.takes(option)]
