"""`corpus build`: reads saved pages or starts a crawl, and writes the articles found."""

import itertools
import logging
import math
import mimetypes
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from etils import epath

from ringkas.corpus.article import Article
from ringkas.corpus.build.frontier import canonicalize_url, open_frontier, site_of
from ringkas.corpus.build.page import MAX_PAGE_BYTES, Skipped, body_digest, parse_page
from ringkas.corpus.build.site_wide import without_site_wide_fields
from ringkas.corpus.formats import READERS
from ringkas.corpus.sources import all_files
from ringkas.corpus.writing import check_output, write_articles
from ringkas.errors import UserError, require_number
from ringkas.files import is_remote, open_binary
from ringkas.progress import progress
from ringkas.text import language_code

_URL = re.compile(r"\s*https?://", re.IGNORECASE)
_logger = logging.getLogger(__name__)
_HTML_SUFFIXES = (".html", ".htm", ".xhtml", ".shtml")
# Those in Python's own table, which is the same on every machine, and those of a corpus's files.
_OTHER_SUFFIXES = {*mimetypes.MimeTypes().types_map[True], *READERS, ".gz"} - set(_HTML_SUFFIXES)
_NAMED_SKIPS = 3  # For each reason, the log names this many files.


@dataclass(frozen=True)
class Built:
    """What `build_corpus` did. A crawl's counts include its earlier runs."""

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
    """Writes the articles of saved pages and folders, or of a crawl if `sources` are URLs.

    A crawl keeps its state in `<output>.crawl`, and the same call resumes it.
    """
    code = language_code(language) if language else None
    names = [os.fspath(s) for s in ([sources] if isinstance(sources, str) else sources)]
    if not names:
        raise UserError("Name saved pages, a folder of them, or an address to crawl.")
    urls = [name for name in names if _URL.match(name)]
    if not urls:
        return _build_from_files(names, output, code)
    if len(urls) < len(names):
        other = next(name for name in names if not _URL.match(name))
        raise UserError(
            f"{other[:200]!r} does not start with https:// or http://, as the others do. Give "
            "either addresses or saved pages."
        )
    require_number("--max-pages", max_pages, int, least=0)
    require_number("--delay", delay, float, least=0, most=86_400)
    require_number("--depth", depth or 0, int, least=0)
    starts = [_start_url(url) for url in urls]
    sites = {site_of(url) for url in starts}
    pattern, state = _pattern(match), _state_file(output)
    try:
        from ringkas.corpus.build.crawler import Crawler
        from ringkas.corpus.build.downloader import Downloader
    except ImportError as error:
        raise UserError(
            f"Crawling needs Scrapy ({error}). Run `pip install '.[crawl]'` in ringkas's folder."
        ) from None
    with open_frontier(state, math.inf if depth is None else depth) as frontier:
        if others := frontier.sites() - sites:
            raise UserError(
                f"{state} is a crawl of {', '.join(sorted(others))}. Name that too, or use "
                "another output."
            )
        frontier.begin(sites, starts)
        try:
            Crawler(frontier, Downloader(sites, delay), max_pages, pattern, code).run()
        finally:
            count = _write_if_any(frontier.articles(), output)  # Also after Ctrl-C.
        built = Built(count, frontier.skipped(), frontier.waiting())
    if count or (built.waiting and built.skipped):
        return built
    state.unlink()  # It holds nothing to keep, and would bind the next try to these sites.
    raise _nothing_found(built.skipped, "Check the address, or start from another page.")


def _build_from_files(
    names: Sequence[str], output: epath.PathLike | None, language: str | None
) -> Built:
    pages = [page for name in names for page in _find_pages(name)]
    check_output(output, *pages)
    skipped: Counter[str] = Counter()
    if count := _write_if_any(_read_pages(pages, language, skipped), output):
        return Built(count, dict(skipped))
    raise _nothing_found(skipped, "Name pages that each hold one article.")


def _start_url(url: str) -> str:
    if address := canonicalize_url(url):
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
    if name == "-" or is_remote(name):
        raise UserError("A crawl keeps its state beside its output. Give --output a local file.")
    check_output(name)
    return Path(f"{name}.crawl")


def _write_if_any(articles: Iterator[Article], output: epath.PathLike | None) -> int:
    """Writes the articles and returns their number. If there is none, an earlier output stays."""
    articles = without_site_wide_fields(articles)
    first = next(articles, None)
    return write_articles(itertools.chain([first], articles), output) if first else 0


def _nothing_found(skipped: Mapping[str, int], cure: str) -> UserError:
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in skipped.items())
    return UserError(f"Found no article ({reasons or 'no page could be fetched'}). {cure}")


def _find_pages(source: epath.PathLike) -> list[epath.Path]:
    """Returns the file, or the pages at any depth in the folder, sorted by name."""
    path = epath.Path(source)
    if not path.exists():
        raise UserError(
            f"{path} does not exist. Name a saved page, a folder of them, or an address that "
            "starts with https://."
        )
    if not (pages := _pages_in_folder(path) if path.is_dir() else [path]):
        raise UserError(f"{path} holds no HTML page. Save the pages as HTML, and unpack archives.")
    return pages


def _read_pages(
    pages: Sequence[epath.Path], language: str | None, skipped: Counter[str]
) -> Iterator[Article]:
    """Yields each distinct article, and counts the other pages in `skipped` by reason."""
    seen: set[str | bytes] = set()
    for path in progress(pages, unit=" pages", leave=False, delay=1):
        with open_binary(path) as stream:
            data = stream.read(MAX_PAGE_BYTES + 1)
        try:
            article = parse_page(data, language=language)
            keys = article.id, body_digest(article)
            if not seen.isdisjoint(keys):
                raise Skipped("a duplicate")
        except Skipped as reason:
            skipped[str(reason)] += 1
            if skipped[str(reason)] <= _NAMED_SKIPS:
                _logger.info("Skipped %r: %s.", str(path), reason)
        else:
            seen.update(keys)
            yield article


def _pages_in_folder(folder: epath.Path) -> list[epath.Path]:
    pages = [path for path in all_files(folder) if _may_be_page(path.name)]
    # Beside `story.html`, a browser keeps its frames and advertisements in `story_files`.
    assets = {path.parent / f"{path.stem}_files" for path in pages}
    return [path for path in pages if path.parent not in assets]


def _may_be_page(name: str) -> bool:
    """Whether the name is not another type's. wget names a page after its address: `read?id=1`."""
    suffix = Path(name.partition("?")[0]).suffix.lower()
    return name.lower().endswith(_HTML_SUFFIXES) or suffix not in _OTHER_SUFFIXES
