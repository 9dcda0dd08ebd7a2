"""The crawl: take the next address, fetch it, and keep its article and its links."""

import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor

from ringkas.corpus.article import Article
from ringkas.corpus.build.fetching import Fetch, with_scrapy
from ringkas.corpus.build.frontier import Frontier, Link
from ringkas.corpus.build.manners import (
    MAX_REDIRECTS,
    Guest,
    TooFast,
    Unavailable,
    redirect_target,
)
from ringkas.corpus.build.page import Skipped, parse_page
from ringkas.progress import progress

_logger = logging.getLogger(__name__)
_FAILURES_IN_A_ROW = 10


@dataclass(frozen=True)
class Crawl:
    frontier: Frontier
    sites: Collection[str]
    max_pages: int
    delay: float
    match: re.Pattern[str]
    language: str | None

    def run(self) -> None:
        with_scrapy(self._visit_all)

    async def _visit_all(self, fetch: Fetch) -> None:
        guest, fetched, failures = Guest(fetch, self.sites, self.delay), 0, 0
        with progress(total=self.max_pages, unit=" pages", leave=False, delay=1) as bar:
            while fetched < self.max_pages and (link := self.frontier.next()):
                try:
                    if not await guest.may_fetch(link.url):
                        self.frontier.finish(link, "forbidden by robots.txt")
                        continue
                    fetched += 1
                    bar.update()
                    self.frontier.finish(link, *await self._visit(guest, link))
                    failures = 0
                except Unavailable as error:
                    self.frontier.fail(link)
                    failures += 1
                    _logger.warning("Could not fetch %s: %s.", link.url, error)
                    if isinstance(error, TooFast) or failures == _FAILURES_IN_A_ROW:
                        _logger.warning("Stopping. Go on later, perhaps with a longer --delay.")
                        return

    async def _visit(self, guest: Guest, link: Link) -> tuple[Article | str, list[Link]]:
        found: list[Link] = []
        try:
            response = await guest.get(link.url)
            if (target := redirect_target(response)) is not None:
                return self._redirect(guest, link, target)
            if response.status != 200:
                raise Skipped(f"status {response.status}")
            if not isinstance(response, HtmlResponse):
                raise Skipped("not HTML")
            found = [Link(url, link.depth + 1) for url in self._links(guest, response)]
            kind = (response.headers.get("Content-Type") or b"").decode("latin-1")
            article = parse_page(
                response.body, url=link.url, content_type=kind, language=self.language
            )
        except Skipped as reason:
            return str(reason), found
        return article, found

    def _redirect(self, guest: Guest, link: Link, target: str) -> tuple[str, list[Link]]:
        """Its target joins the queue like any link, so the same rules hold for it."""
        if not (address := guest.within_site(target)):
            if link.depth == 0:
                _logger.warning("%s redirects to %r. To go there, name it too.", link.url, target)
            return "redirected out of the site", []
        if link.redirects == MAX_REDIRECTS:
            return "redirected too often", []
        return "redirected", [Link(address, link.depth, link.redirects + 1)]

    def _links(self, guest: Guest, response: HtmlResponse) -> Iterator[str]:
        if "nofollow" in (response.xpath("//meta[@name='robots']/@content").get() or "").lower():
            return
        for link in LinkExtractor().extract_links(response):
            address = guest.within_site(link.url)
            if address and not link.nofollow and self.match.search(address):
                yield address
