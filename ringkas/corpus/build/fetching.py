"""Scrapy, set up to fetch the one address that it is given and to do nothing else."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Response

from ringkas.corpus.build.page import MAX_PAGE_BYTES

Fetch = Callable[[str], Awaitable[Response]]

USER_AGENT = "ringkas"
_MIDDLEWARES = (
    "downloadtimeout.DownloadTimeoutMiddleware",
    "useragent.UserAgentMiddleware",
    "httpcompression.HttpCompressionMiddleware",
    "httpproxy.HttpProxyMiddleware",
)
_SETTINGS = {
    # Lists of what runs, not of what does not, so that a later Scrapy adds nothing. This leaves
    # out the telnet and remote-control consoles, which listen on ports; cookies, and tldextract
    # with them; and redirects and retries, which the crawl makes itself, under its own rules.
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
    "USER_AGENT": USER_AGENT,
}

logging.getLogger("scrapy").addHandler(logging.NullHandler())


def with_scrapy(work: Callable[[Fetch], Awaitable[None]]) -> None:
    """Runs `work` to its end. What it raises is raised here, where Scrapy would only log it."""

    async def run() -> None:
        crawler = Crawler(_Idle, _SETTINGS)
        opened, done = asyncio.Event(), asyncio.Event()
        engine = asyncio.create_task(crawler.crawl_async(opened=opened, done=done))
        engine.add_done_callback(lambda _: opened.set())
        try:
            await opened.wait()
            if not engine.done():
                await work(lambda url: crawler.engine.download_async(Request(url)))
        finally:
            done.set()
            await engine

    asyncio.run(run())


class _Idle(Spider):
    """Keeps the engine open."""

    name = USER_AGENT
    opened: asyncio.Event
    done: asyncio.Event

    async def start(self) -> AsyncIterator[Any]:
        self.opened.set()
        await self.done.wait()
        yield {}
