"""`Method`: the options and the steps that all extraction methods share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain, islice
from typing import ClassVar

from ringkas.corpus import Article
from ringkas.corpus.leaks import without_tag_lists
from ringkas.corpus.values import MAX_CHARACTERS
from ringkas.errors import UserError, require_number
from ringkas.extract.fitted import Fitted
from ringkas.extract.parallel import map_articles
from ringkas.text import language_code

# From an article, and how many to pick, to a summary, ranked phrases, or texts by field. It keeps
# no state.
Extractor = Callable[[Article, int], str | list[str] | dict[str, str]]


@dataclass(frozen=True, kw_only=True)
class Method:
    """A method, whose fields are its options. A subclass adds its own, and checks them."""

    top: int = 10  # At most this many phrases or sentences.
    use_title: bool = True
    keep_leaks: bool = False  # Whether a body's closing list of its own tags is read too.

    learns: ClassVar[bool] = False  # Whether it needs training articles with keyphrases.
    workers: ClassVar[int | None] = None  # By default, one for each core.

    def __post_init__(self) -> None:
        require_number("--top", self.top, int, least=1)

    @classmethod
    def takes(cls, option: str) -> bool:
        return any(field.name == option for field in fields(cls))

    def extractor(self) -> Extractor:
        """Returns the function that picks from one article, after any fitting or loading."""
        raise NotImplementedError

    def predictions(self, articles: Iterator[Article]) -> Iterator[Article]:
        """Streams a prediction for each of the `inputs`. Fitting happens at the call."""
        extractor = self.extractor()
        predictions = self.run(extractor, articles)
        return extractor.with_notices(predictions) if isinstance(extractor, Fitted) else predictions

    def run(self, extractor: Extractor, articles: Iterable[Article]) -> Iterator[Article]:
        predict = partial(_predict, extractor, self.top)
        return map_articles(predict, articles, "Extracting", self.workers)

    def inputs(self, articles: Iterable[Article]) -> Iterator[Article]:
        """Streams the articles to extract from. A wrong file fails at once, before a long fit."""
        checked = map(self._checked, self.without_leaks(articles, "the input"))
        first = list(islice(checked, 1))
        return chain(first, checked)

    def training_articles(self, articles: Iterable[Article] | None, flag: str) -> Iterator[Article]:
        """Streams the articles to learn from, with any leaks. There must be some."""
        checked = map(self._checked, articles or ())
        first = list(islice(checked, 1))
        if not first:
            raise UserError(f"There are no articles to fit on. Give {flag} a file that holds some.")
        return chain(first, checked)

    def without_leaks(
        self, articles: Iterable[Article], source: str = "the training articles"
    ) -> Iterable[Article]:
        return articles if self.keep_leaks else without_tag_lists(articles, source)

    def _checked(self, article: Article) -> Article:
        title = article.title if self.use_title else None
        length = max(len(article.article), len(title or ""))
        if length > MAX_CHARACTERS:
            raise UserError(
                f"Article {article.id[:80]!r} has {length:,} characters, and the limit is "
                f"{MAX_CHARACTERS:,}. Split it into shorter articles."
            )
        return replace(article, title=title, language=language_code(article.language))


def plain(function: Extractor) -> type[Method]:
    """Returns the method for a function that has no options of its own."""

    class Plain(Method):
        def extractor(self) -> Extractor:
            return function

    return Plain


def _predict(extractor: Extractor, top: int, article: Article) -> Article:
    picked = extractor(article, top)
    if isinstance(picked, str):
        return Article(article.id, article.language, summary=picked)
    if isinstance(picked, dict):
        return Article(article.id, article.language).with_values(picked)
    return Article(article.id, article.language, keyphrases=tuple(picked))
