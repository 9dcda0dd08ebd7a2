"""Lets concurrent requests share a model's batches."""

import collections
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from ringkas.corpus import Article
from ringkas.errors import UserError

# A model with its options. Requests share a batch if their calls are equal.
Call = Callable[[Sequence[Article]], list[Article]]


class _Job(NamedTuple):
    call: Call
    articles: Sequence[Article]
    future: Future[list[Article]]


class Batcher:
    """Runs calls on one thread. What has come during a batch forms the next, so none waits idly."""

    def __init__(self, size: int, observe: Callable[[int], None]) -> None:
        """`size` is the most articles of several requests. `observe` is told each batch's size."""
        self._size, self._observe = size, observe
        self._waiting: collections.deque[_Job] = collections.deque()
        self._lock, self._thread = threading.Lock(), ThreadPoolExecutor(1)

    def submit(self, call: Call, articles: Sequence[Article]) -> Future[list[Article]]:
        job = _Job(call, articles, Future())
        with self._lock:
            self._waiting.append(job)
        self._thread.submit(lambda: self._run(self._next_batch()))
        return job.future

    def _next_batch(self) -> list[_Job]:
        """Takes the oldest job, and those that can join it. An earlier batch may have taken all."""
        with self._lock:
            batch: list[_Job] = []
            others: collections.deque[_Job] = collections.deque()
            room = self._size
            for job in self._waiting:
                if not batch or (job.call == batch[0].call and len(job.articles) <= room):
                    batch.append(job)
                    room -= len(job.articles)
                else:
                    others.append(job)
            self._waiting = others
        return [job for job in batch if job.future.set_running_or_notify_cancel()]

    def _run(self, batch: list[_Job]) -> None:
        if not (articles := [article for job in batch for article in job.articles]):
            for job in batch:
                job.future.set_result([])
            return
        try:
            results = iter(batch[0].call(articles))
        except Exception as error:
            for job in batch:
                if isinstance(error, UserError) and len(batch) > 1:
                    self._run([job])  # One request's mistake must not fail the others.
                else:
                    job.future.set_exception(error)
            return
        self._observe(len(articles))
        for job in batch:
            job.future.set_result([next(results) for _ in job.articles])
