"""Workers, each of which takes together the requests that came while all were busy."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_EXAMPLES_AT_ONCE = 16


class Busy(Exception):
    pass


class Batcher:
    """`work` gives a result for each item. At most `limit` items wait."""

    def __init__(self, work: Callable[[list[Any]], list[Any]], limit: int, workers: int = 1) -> None:
        self._work, self.limit, self.waiting = work, limit, 0
        self._queue: deque[tuple[Sequence[Any], asyncio.Future[list[Any]]]] = deque()
        self._threads, self._workers = ThreadPoolExecutor(workers), workers
        self._draining: set[asyncio.Task[None] | None] = set()

    async def __call__(self, items: Sequence[Any]) -> list[Any]:
        if self.waiting + len(items) > self.limit:
            raise Busy
        self.waiting += len(items)
        self._queue.append((items, done := asyncio.get_running_loop().create_future()))
        if len(self._draining) < self._workers:
            self._draining.add(asyncio.create_task(self._drain()))
        return await asyncio.shield(done)

    async def _drain(self) -> None:
        while self._queue:
            taken, items = [], list[Any]()
            while self._queue and len(items) < _EXAMPLES_AT_ONCE:
                taken.append(self._queue.popleft())
                items += taken[-1][0]
            self.waiting -= len(items)
            try:
                results = iter(await asyncio.wrap_future(self._threads.submit(self._work, items)))
            except Exception as error:
                for _, done in taken:
                    done.set_exception(error)
            else:
                for own, done in taken:
                    done.set_result([next(results) for _ in own])
        self._draining.remove(asyncio.current_task())
