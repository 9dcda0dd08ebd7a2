"""Polite downloading: one request at a time, with a delay, and only what robots.txt allows."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Collection
from typing import Any
from urllib.parse import urljoin

from protego import Protego
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest
from scrapy.http import Response

from ringkas.corpus.build.frontier import canonicalize_url, site_of
from ringkas.corpus.build.page import MAX_PAGE_BYTES, Skipped

_logger = logging.getLogger(__name__)
MAX_REDIRECTS = 5
_USER_AGENT = "ringkas"
_ROBOTS_SECONDS = 24 * 3600  # RFC 9309 allows a copy of robots.txt to be used for this long.
_MIDDLEWARES = (
    "downloadtimeout.DownloadTimeoutMiddleware",
    "useragent.UserAgentMiddleware",
    "httpcompression.HttpCompressionMiddleware",
    "httpproxy.HttpProxyMiddleware",
)
_SETTINGS = {
    # Replacing the defaults keeps a later Scrapy from adding to them. Left out are the consoles,
    # which listen on ports; cookies, which bring in tldextract; and redirects and retries.
    "EXTENSIONS_BASE": {},
    "DOWNLOADER_MIDDLEWARES_BASE": {
        f"scrapy.downloadermiddlewares.{name}": order for order, name in enumerate(_MIDDLEWARES)
    },
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "TWISTED_REACTOR_ENABLED": False,  # A reactor runs only once in a process's life.
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "DOWNLOAD_MAXSIZE": MAX_PAGE_BYTES,  # Also after decompression.
    "DOWNLOAD_TIMEOUT": 60,
    "USER_AGENT": _USER_AGENT,
}

logging.getLogger("scrapy").addHandler(logging.NullHandler())


class TemporaryFailure(Exception):
    """A download failed in a way that is worth a retry."""


class RateLimited(TemporaryFailure):
    """The site asks for fewer requests."""


class Downloader:
    def __init__(self, sites: Collection[str], delay: float) -> None:
        self._sites, self._delay = sites, delay
        self._rules: dict[str, Protego] = {}
        self._expiry: dict[str, float] = {}
        self._last_response = -float("inf")

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        """Keeps Scrapy's engine open for a block. Inside a spider, errors would only be logged."""
        self._scrapy = Crawler(_IdleSpider, _SETTINGS)
        opened, done = asyncio.Event(), asyncio.Event()
        engine = asyncio.create_task(self._scrapy.crawl_async(opened=opened, done=done))
        engine.add_done_callback(lambda _: opened.set())
        try:
            await opened.wait()
            if engine.done():
                engine.result()  # Raises what kept it from starting.
            yield
        finally:
            done.set()
            await engine

    def url_if_onsite(self, link: str) -> str | None:
        """Returns the canonical URL, or None if it leads off the crawled sites."""
        url = canonicalize_url(link)
        return url if url and site_of(url) in self._sites else None

    async def is_allowed(self, url: str) -> bool:
        """Whether robots.txt allows `url`. Reads it, with its Crawl-delay, once a day."""
        robots = urljoin(url, "/robots.txt")
        if time.time() >= self._expiry.get(robots, 0):
            try:
                self._rules[robots] = Protego.parse(await self._robots_text(robots))
            except (Skipped, TemporaryFailure) as error:
                kind = RateLimited if isinstance(error, RateLimited) else TemporaryFailure
                raise kind(f"robots.txt cannot be read: {error}") from None
            self._expiry[robots] = time.time() + _ROBOTS_SECONDS
            if (crawl_delay := self._rules[robots].crawl_delay(_USER_AGENT) or 0) > self._delay:
                _logger.info("%s asks for %g seconds between requests.", robots, crawl_delay)
                self._delay = crawl_delay
        return self._rules[robots].can_fetch(url, _USER_AGENT)

    async def get(self, url: str) -> Response:
        await asyncio.sleep(max(0, self._last_response + self._delay - time.monotonic()))
        try:
            response = await self._scrapy.engine.download_async(Request(url))
        except (DownloadCancelledError, IgnoreRequest):
            raise Skipped("too large") from None
        except Exception as error:  # Scrapy's errors, and its decompressors', share no base class.
            raise TemporaryFailure(repr(error)[:200]) from None
        finally:
            self._last_response = time.monotonic()
        if response.status == 429:
            raise RateLimited("status 429")
        if response.status == 408 or response.status >= 500:
            raise TemporaryFailure(f"status {response.status}")
        return response

    async def _robots_text(self, url: str) -> str:
        """Downloads robots.txt. As in RFC 9309, a missing file allows all, a failing one none."""
        for _ in range(MAX_REDIRECTS + 1):
            response = await self.get(url)
            if (target := redirect_target(response)) is None:
                return response.body.decode("utf-8-sig", "replace") if response.status < 300 else ""
            if not (url := self.url_if_onsite(target) or ""):
                raise TemporaryFailure(f"it redirects to {target!r}, outside the named site")
        raise TemporaryFailure("it redirects in a loop")


class _IdleSpider(Spider):
    """A spider that requests nothing, and keeps Scrapy's engine open until `done` is set."""

    name = _USER_AGENT
    opened: asyncio.Event
    done: asyncio.Event

    async def start(self) -> AsyncIterator[Any]:
        self.opened.set()
        await self.done.wait()
        yield {}


def redirect_target(response: Response) -> str | None:
    if not 300 <= response.status < 400 or not (location := response.headers.get("Location")):
        return None
    try:
        return urljoin(response.url, location.decode(errors="replace"))
    except ValueError:
        return ""
