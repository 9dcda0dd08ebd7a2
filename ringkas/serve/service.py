"""Answers requests from the current models, and replaces those without a pause."""

import asyncio
import collections
import contextlib
import logging
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from ringkas.corpus import TARGET_FIELDS, Article, from_record, to_record
from ringkas.corpus.article import Fields
from ringkas.devices.host_memory import release_free_memory
from ringkas.errors import UserError
from ringkas.serve.feedback import Feedback
from ringkas.serve.metrics import Metrics
from ringkas.serve.models import Models, combined
from ringkas.serve.schema import (
    MOST_CHARACTERS,
    MOST_WAITING,
    ArticleRecord,
    FeedbackRequest,
    Health,
    PredictRequest,
)

_logger = logging.getLogger(__name__)
_DRAINING_SECONDS = 10  # By then the old models have answered their requests, and are freed.
_NO_NUMBER = -1
_NOT_CHOSEN = {"id", "language", "article", "url", "date", "images", "english_url"}


class QueueFull(Exception):
    pass


class NotSaved(Exception):
    """The feedback file could not be read or written."""


class Service:
    """Its methods run on the event loop, and hand all slow work to threads.

    They hand over one article at a time. So requests take turns, and a cancelled one stops.
    """

    def __init__(self, load: Callable[[], Models], feedback: Feedback | None = None) -> None:
        self._load, self._models, self._feedback = load, load(), feedback
        self.metrics = Metrics()
        self._tagger = ThreadPoolExecutor(1)  # Apart, so that tags never wait behind headlines.
        self._saver = ThreadPoolExecutor(1)
        # No request waits for a thread: each goes straight to the engine, which does the batching.
        self._generators = ThreadPoolExecutor(MOST_WAITING)
        self._waiting: collections.Counter[str] = collections.Counter()  # Articles, by queue.
        self._generating = 0  # Articles.
        self._reloads, self._reloading = 0, asyncio.Lock()
        self.metrics.waiting.set_function(self._waiting.total)

    def health(self) -> Health:
        models = self._models
        return Health(
            fields=models.fields,
            generated=models.generated,
            languages=models.languages,
            scores=not models.tagger or models.tagger.calibration is not None,
            check=models.can_check,
            limits="title" in models.generated,
            feedback=self._feedback is not None,
            warm=models.is_warm,
            reloads=self._reloads,
        )

    @contextlib.asynccontextmanager
    async def warming_up(self) -> AsyncIterator[None]:
        """Has the first models compile their searches during the block, while they answer."""
        cancelled = threading.Event()

        def warm_up(models: Models) -> None:
            try:
                models.warm_up(cancelled)
            except CancelledError:
                pass
            except (UserError, MemoryError) as error:
                _logger.error("The warm-up failed: %s", error)

        threading.Thread(target=warm_up, args=[self._models]).start()
        try:
            yield
        finally:
            cancelled.set()

    async def reload(self) -> None:
        """Loads the models again. The old ones answer meanwhile, and stay if that fails."""
        async with self._reloading:
            try:
                models = await asyncio.to_thread(self._load)
                await asyncio.to_thread(models.warm_up)
            except (UserError, OSError, MemoryError) as error:
                self.metrics.reloads.labels("failed").inc()
                _logger.error("The reload failed, so the earlier models stay: %s", error)
                raise UserError(
                    f"The earlier models stay, as the reload failed: {error}"
                ) from error
            self._models = models
            asyncio.get_running_loop().call_later(_DRAINING_SECONDS, release_free_memory)
            self._reloads += 1
            self.metrics.reloads.labels("done").inc()
            _logger.info("Reloaded.")

    async def save(self, request: FeedbackRequest) -> list[str]:
        """Saves all the articles or none, and returns their ids."""
        assert self._feedback
        articles = await _articles(request, _chosen, self._models.own_fields)
        try:
            return await asyncio.wrap_future(self._saver.submit(self._feedback.save, articles))
        except (UserError, OSError) as error:
            _logger.error("Feedback was not saved: %s", error)
            raise NotSaved(f"Nothing was saved: {error}") from error

    async def predict(self, request: PredictRequest) -> list[dict[str, Any]]:
        """Returns a record for each article. If its task is cancelled, so is the models' work."""
        models, count = self._models, len(request.articles)  # One version answers all of it.
        models.check(request)
        queue = "generator" if models.generators(request) else "tagger"
        if self._waiting[queue] + count > MOST_WAITING:
            raise QueueFull
        self._waiting[queue] += count
        try:
            articles = await _articles(request, _article, models.own_fields)
            return await self._predictions(models, request, articles)
        finally:
            self._waiting[queue] -= count

    async def _predictions(
        self, models: Models, request: PredictRequest, articles: Sequence[Article]
    ) -> list[dict[str, Any]]:
        columns = []
        if models.wants_tags(request):
            self.metrics.batches.labels("tagger").observe(len(articles))
            tag = await asyncio.to_thread(models.tagging, request)
            columns.append(await self._on_tagger(tag, articles))
        if models.reads_tags(request):
            articles = await self._on_tagger(models.with_tags, articles)
        if models.generators(request):
            columns += await self._generated(models, request, articles)
        return [combined(parts) for parts in zip(*columns, strict=True)]

    async def _on_tagger(
        self, work: Callable[[Article], Article], articles: Sequence[Article]
    ) -> list[Article]:
        return [await asyncio.wrap_future(self._tagger.submit(work, each)) for each in articles]

    async def _generated(
        self, models: Models, request: PredictRequest, articles: Sequence[Article]
    ) -> list[list[Article]]:
        cancelled = threading.Event()
        self._generating += len(articles)
        self.metrics.batches.labels("generator").observe(self._generating)
        try:
            work = self._generators.submit(models.generate, request, articles, cancelled)
            return await asyncio.wrap_future(work)
        finally:
            cancelled.set()
            self._generating -= len(articles)


async def _articles(
    request: PredictRequest | FeedbackRequest, read: Callable[..., Article], fields: Fields
) -> list[Article]:
    articles = []
    for number, record in enumerate(request.articles, 1):
        try:
            articles.append(await asyncio.to_thread(read, record, number, request.language, fields))
        except UserError as error:
            raise UserError(f"Article {number}: {error}") from None
    return articles


def _article(record: ArticleRecord, number: int, language: str | None, fields: Fields) -> Article:
    values = {key: x for key, x in record if x is not None}
    article = from_record(
        values, number=number, language=language, require_body=True, html=True, fields=fields
    )
    texts = ["".join(article.get(name) or "") for name in ("article", *TARGET_FIELDS, *fields)]
    if max(map(len, texts)) > MOST_CHARACTERS:
        raise UserError(f"It has over {MOST_CHARACTERS:,} characters, the limit.")
    return article


def _chosen(record: ArticleRecord, number: int, language: str | None, fields: Fields) -> Article:
    """Reads an article to save. Its number is no id, or the next request's would replace it."""
    article = _article(record, _NO_NUMBER, language, fields)
    if not article.article.strip() or _NOT_CHOSEN.issuperset(to_record(article)):
        raise UserError("It needs a text, and a title, a summary or keyphrases to learn from.")
    return replace(article, id="") if article.id == str(_NO_NUMBER) else article
