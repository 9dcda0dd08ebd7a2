"""The crawl loop: fetches each queued URL, and stores its article and links."""

import asyncio
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass

from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor

from ringkas.corpus.article import Article
from ringkas.corpus.build.downloader import (
    MAX_REDIRECTS,
    Downloader,
    RateLimited,
    TemporaryFailure,
    redirect_target,
)
from ringkas.corpus.build.frontier import Frontier, Link
from ringkas.corpus.build.page import Skipped, Truncated, parse_page
from ringkas.progress import progress

_logger = logging.getLogger(__name__)
_FAILURES_IN_A_ROW = 10
_BLOCKED_AFTER = 3  # So many 403s in a row mean a block, and not private pages.


class _Forbidden(TemporaryFailure):
    """Status 403. Only the next responses tell whether it is temporary."""


@dataclass(frozen=True)
class Crawler:
    """One run of a crawl. Scrapy only downloads: the queue, redirects and retries are ours."""

    frontier: Frontier
    downloader: Downloader
    max_pages: int
    match: re.Pattern[str]
    language: str | None

    def run(self) -> None:
        async def connected() -> None:
            async with self.downloader.connect():
                await self._visit_all()

        asyncio.run(connected())

    async def _visit_all(self) -> None:
        fetched = failures = 0
        forbidden: list[Link] = []  # Those since the last page that was served.
        with progress(total=self.max_pages, unit=" pages", leave=False, delay=1) as bar:
            while fetched < self.max_pages and (link := self.frontier.next()):
                try:
                    if not await self.downloader.is_allowed(link.url):
                        self.frontier.finish(link, "forbidden by robots.txt")
                        continue
                    fetched += 1
                    bar.update()
                    outcome, links = await self._visit(link)
                    self.frontier.finish(link, outcome, links)
                    self._skip_if_few(forbidden)
                    failures, forbidden = 0, []
                except TemporaryFailure as error:
                    if isinstance(error, _Forbidden):
                        forbidden.append(link)
                        self.frontier.postpone(link)
                    else:
                        self.frontier.fail(link)
                    failures += 1
                    _logger.warning("Could not fetch %s: %s.", link.url, error)
                    if isinstance(error, RateLimited) or failures == _FAILURES_IN_A_ROW:
                        _logger.warning("Stopping. Go on later, perhaps with a longer --delay.")
                        return
        if fetched > failures and not self.frontier.next():
            self._skip_if_few(forbidden)

    def _skip_if_few(self, forbidden: list[Link]) -> None:
        """Gives up on pages that got a 403 while the site served others."""
        if len(forbidden) < _BLOCKED_AFTER:
            for link in forbidden:
                self.frontier.finish(link, "status 403")

    async def _visit(self, link: Link) -> tuple[Article | str, list[Link]]:
        """Returns the page's article, or the reason why it has none, and its links."""
        found: list[Link] = []
        try:
            response = await self.downloader.get(link.url)
            if (target := redirect_target(response)) is not None:
                return self._redirect(link, target)
            if response.status == 403:
                raise _Forbidden("status 403")
            if response.status != 200:
                raise Skipped(f"status {response.status}")
            if not isinstance(response, HtmlResponse):
                raise Skipped("not HTML")
            found = [Link(url, link.depth + 1) for url in self._links(response)]
            header = (response.headers.get("Content-Type") or b"").decode("latin-1")
            article = parse_page(
                response.body, url=link.url, content_type=header, language=self.language
            )
        except Truncated:
            raise TemporaryFailure("the page arrived cut short") from None
        except Skipped as reason:
            return str(reason), found
        return article, found

    def _redirect(self, link: Link, target: str) -> tuple[str, list[Link]]:
        """Returns a redirect's outcome, and its target as a link, so that the same rules apply."""
        if not (url := self.downloader.url_if_onsite(target)):
            if link.depth == 0:
                _logger.warning("%s redirects to %r. To go there, name it too.", link.url, target)
            return "redirected out of the site", []
        if link.redirects == MAX_REDIRECTS:
            return "redirected too often", []
        return "redirected", [Link(url, link.depth, link.redirects + 1)]

    def _links(self, response: HtmlResponse) -> Iterator[str]:
        if "nofollow" in (response.xpath("//meta[@name='robots']/@content").get() or "").lower():
            return
        for link in LinkExtractor().extract_links(response):
            url = self.downloader.url_if_onsite(link.url)
            if url and not link.nofollow and self.match.search(url):
                yield url
