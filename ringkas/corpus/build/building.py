"""`corpus build`: checks what was asked, and writes the articles of saved or crawled pages."""

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from etils import epath

from ringkas.corpus.article import Article
from ringkas.corpus.build.addresses import clean_address, site_of
from ringkas.corpus.build.frontier import open_frontier
from ringkas.corpus.build.saved import find_pages, read_pages
from ringkas.corpus.writing import check_output, write_articles
from ringkas.errors import UserError, require_number
from ringkas.text import language_code

_WEB_ADDRESS = re.compile(r"\s*https?://", re.IGNORECASE)


@dataclass(frozen=True)
class Built:
    """For a crawl, the counts cover its earlier runs too."""

    articles: int
    skipped: Mapping[str, int]  # The pages that gave no article, by reason.
    waiting: int = 0  # The pages that another run would fetch.


def build_corpus(
    sources: Sequence[epath.PathLike],
    output: epath.PathLike | None = None,
    *,
    language: str | None = None,
    max_pages: int = 1000,
    delay: float = 1.0,
    depth: int | None = None,
    match: str = "",
) -> Built:
    """`sources` are saved pages and folders of them, or else addresses from which to crawl.

    A crawl keeps its state in `<output>.crawl`, and the same call again goes on from there.
    """
    code = language_code(language) if language else None
    names = [os.fspath(s) for s in ([sources] if isinstance(sources, str) else sources)]
    if not names:
        raise UserError("Name saved pages, a folder of them, or an address to crawl.")
    urls = [name for name in names if _WEB_ADDRESS.match(name)]
    if not urls:
        pages = [page for name in names for page in find_pages(name)]
        check_output(output, *pages)
        skipped: Counter[str] = Counter()
        if count := _write_any(read_pages(pages, code, skipped), output):
            return Built(count, dict(skipped))
        raise _nothing_found(skipped, "Name pages that each hold one article.")
    if len(urls) < len(names):
        other = next(name for name in names if not _WEB_ADDRESS.match(name))
        raise UserError(
            f"{other[:200]!r} does not start with https:// or http://, as the others do. Give "
            "either addresses or saved pages."
        )
    require_number("--max-pages", max_pages, int, least=0)
    require_number("--delay", delay, float, least=0, most=86_400)
    require_number("--depth", depth or 0, int, least=0)
    return _crawl(urls, output, code, max_pages, delay, math.inf if depth is None else depth, match)


def _crawl(
    urls: Sequence[str],
    output: epath.PathLike | None,
    language: str | None,
    max_pages: int,
    delay: float,
    depth: float,
    match: str,
) -> Built:
    starts, pattern, state = list(map(_address, urls)), _pattern(match), _state_file(output)
    sites = set(map(site_of, starts))
    try:
        from ringkas.corpus.build.crawling import Crawl
    except ImportError as error:
        raise UserError(
            f"Crawling needs Scrapy ({error}). Run `pip install '.[crawl]'` in ringkas's folder."
        ) from None
    with open_frontier(state, depth) as frontier:
        if others := frontier.sites() - sites:
            raise UserError(
                f"{state} is a crawl of {', '.join(sorted(others))}. Name that too, or use "
                "another output."
            )
        frontier.begin(sites, starts)
        try:
            Crawl(frontier, sites, max_pages, delay, pattern, language).run()
        finally:
            count = _write_any(frontier.articles(), output)  # Also after Ctrl-C.
        built = Built(count, frontier.skipped(), frontier.waiting())
    if count or (built.waiting and built.skipped):
        return built
    state.unlink()  # It holds nothing to keep, and would bind the next try to these sites.
    raise _nothing_found(built.skipped, "Check the address, or start from another page.")


def _address(url: str) -> str:
    if address := clean_address(url):
        return address
    raise UserError(
        f"Cannot crawl {url[:200]!r}. Give an address such as https://example.org/news, with no "
        "user name or password."
    )


def _pattern(match: str) -> re.Pattern[str]:
    try:
        return re.compile(match)
    except re.error as error:
        raise UserError(f"--match is no regular expression ({error}). Mend {match!r}.") from None


def _state_file(output: epath.PathLike | None) -> Path:
    name = os.fspath(output or "-")
    if name == "-" or "://" in name:
        raise UserError("A crawl keeps its state beside its output. Give --output a local file.")
    check_output(name)
    return Path(f"{name}.crawl")


def _write_any(articles: Iterator[Article], output: epath.PathLike | None) -> int:
    """With nothing to write, an earlier output stays."""
    first = next(articles, None)
    return write_articles(itertools.chain([first], articles), output) if first else 0


def _nothing_found(skipped: Mapping[str, int], cure: str) -> UserError:
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in skipped.items())
    return UserError(f"Found no article ({reasons or 'no page could be fetched'}). {cure}")
