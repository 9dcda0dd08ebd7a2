"""Fetching as a guest: one request at a time, with a pause, and as robots.txt allows."""

import asyncio
import logging
import time
from collections.abc import Collection
from urllib.parse import urljoin

from protego import Protego
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest
from scrapy.http import Response

from ringkas.corpus.build.addresses import clean_address, site_of
from ringkas.corpus.build.fetching import USER_AGENT, Fetch
from ringkas.corpus.build.page import Skipped

_logger = logging.getLogger(__name__)
MAX_REDIRECTS = 5


class Unavailable(Exception):
    """A failure that may pass."""


class TooFast(Unavailable):
    """The site asks for fewer requests."""


class Guest:
    def __init__(self, fetch: Fetch, sites: Collection[str], delay: float) -> None:
        self._fetch, self._sites, self._delay = fetch, sites, delay
        self._rules: dict[str, Protego] = {}
        self._last = -float("inf")

    def within_site(self, url: str) -> str | None:
        address = clean_address(url)
        return address if address and site_of(address) in self._sites else None

    async def may_fetch(self, address: str) -> bool:
        robots = urljoin(address, "/robots.txt")
        if robots not in self._rules:
            try:
                self._rules[robots] = Protego.parse(await self._robots_text(robots))
            except (Skipped, Unavailable) as error:
                kind = TooFast if isinstance(error, TooFast) else Unavailable
                raise kind(f"robots.txt cannot be read: {error}") from None
            if (asked := self._rules[robots].crawl_delay(USER_AGENT) or 0) > self._delay:
                _logger.info("%s asks for %g seconds between requests.", robots, asked)
                self._delay = asked
        return self._rules[robots].can_fetch(address, USER_AGENT)

    async def get(self, address: str) -> Response:
        await asyncio.sleep(max(0, self._last + self._delay - time.monotonic()))
        try:
            response = await self._fetch(address)
        except (DownloadCancelledError, IgnoreRequest):
            raise Skipped("too large") from None
        except Exception as error:  # Scrapy's errors, and its decompressors', share no base class.
            raise Unavailable(repr(error)[:200]) from None
        finally:
            self._last = time.monotonic()
        if response.status == 429:
            raise TooFast("status 429")
        if response.status == 408 or response.status >= 500:
            raise Unavailable(f"status {response.status}")
        return response

    async def _robots_text(self, address: str) -> str:
        """As in RFC 9309, a missing file allows everything and an unreachable one nothing."""
        for _ in range(MAX_REDIRECTS + 1):
            response = await self.get(address)
            if (target := redirect_target(response)) is None:
                return response.body.decode("utf-8-sig", "replace") if response.status < 300 else ""
            if not (address := self.within_site(target) or ""):
                raise Unavailable(f"it redirects to {target!r}, outside the named site")
        raise Unavailable("it redirects in a loop")


def redirect_target(response: Response) -> str | None:
    if not 300 <= response.status < 400 or not (location := response.headers.get("Location")):
        return None
    try:
        return urljoin(response.url, location.decode(errors="replace"))
    except ValueError:
        return ""
