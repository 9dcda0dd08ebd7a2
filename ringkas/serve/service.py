"""Answers prediction requests from the current models, and replaces those without a pause."""

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from ringkas.corpus import Article, from_record
from ringkas.devices.host_memory import release_free_memory
from ringkas.errors import UserError
from ringkas.eval.tags import GIVEN_TAGS
from ringkas.serve.metrics import Metrics
from ringkas.serve.models import Models, combined
from ringkas.serve.schema import MOST_CHARACTERS, MOST_WAITING, Health, PredictRequest

_logger = logging.getLogger(__name__)
_DRAINING_SECONDS = 10  # By then the old models have answered their requests, and are freed.


class QueueFull(Exception):
    pass


class Service:
    """Its methods run on the event loop, and hand all slow work to threads."""

    def __init__(self, load: Callable[[], Models]) -> None:
        self._load, self._models, self.metrics = load, load(), Metrics()
        self._tagger = ThreadPoolExecutor(1)  # Apart, so that tags never wait behind headlines.
        # No request waits for a thread: each goes straight to the engine, which does the batching.
        self._generators = ThreadPoolExecutor(MOST_WAITING)
        self._waiting = self._generating = 0  # Articles.
        self._reloads, self._reloading = 0, asyncio.Lock()
        self.metrics.waiting.set_function(lambda: self._waiting)

    def health(self) -> Health:
        models = self._models
        return Health(
            fields=models.fields,
            generated=models.generated,
            scores=not models.tagger or models.tagger.calibration is not None,
            check=models.can_check,
            limits="title" in models.generated,
            reloads=self._reloads,
        )

    async def reload(self) -> None:
        """Loads the models again. The old ones answer meanwhile, and stay if that fails."""
        async with self._reloading:
            try:
                self._models = await asyncio.to_thread(self._load)
            except (UserError, OSError, MemoryError) as error:
                self.metrics.reloads.labels("failed").inc()
                _logger.error("The reload failed, so the earlier models stay: %s", error)
                raise UserError(
                    f"The earlier models stay, as the reload failed: {error}"
                ) from error
            asyncio.get_running_loop().call_later(_DRAINING_SECONDS, release_free_memory)
            self._reloads += 1
            self.metrics.reloads.labels("done").inc()
            _logger.info("Reloaded.")

    async def predict(self, request: PredictRequest) -> list[dict[str, Any]]:
        """Returns a record for each article. If its task is cancelled, so is the models' work."""
        models, count = self._models, len(request.articles)  # One version answers all of it.
        models.check(request)
        if self._waiting + count > MOST_WAITING:
            raise QueueFull
        self._waiting += count
        try:
            articles = await asyncio.to_thread(_articles, request)
            return await self._predictions(models, request, articles)
        finally:
            self._waiting -= count

    async def _predictions(
        self, models: Models, request: PredictRequest, articles: Sequence[Article]
    ) -> list[dict[str, Any]]:
        columns = []
        if models.wants_tags(request) or models.reads_tags(request):
            self.metrics.batches.labels("tagger").observe(len(articles))
            tagged = await asyncio.wrap_future(self._tagger.submit(models.tag, request, articles))
            if models.wants_tags(request):
                columns.append(tagged)
            articles = [
                replace(each, keyphrases=each.keyphrases or (found.keyphrases or ())[:GIVEN_TAGS])
                for each, found in zip(articles, tagged, strict=True)
            ]
        if models.generators(request):
            columns += await self._generated(models, request, articles)
        return [combined(parts) for parts in zip(*columns, strict=True)]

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


def _articles(request: PredictRequest) -> list[Article]:
    articles = []
    for number, record in enumerate(request.articles, 1):
        values = {key: x for key, x in record if x is not None}
        try:
            article = from_record(
                values, number=number, language=request.language, require_body=True, html=True
            )
            texts = article.article, article.title or "", "".join(article.keyphrases or ())
            if max(map(len, texts)) > MOST_CHARACTERS:
                raise UserError(f"It has over {MOST_CHARACTERS:,} characters, the limit.")
        except UserError as error:
            raise UserError(f"Article {number}: {error}") from None
        articles.append(article)
    return articles
