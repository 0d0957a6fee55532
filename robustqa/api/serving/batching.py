"""One worker, which takes together all the requests that came while it was busy."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_EXAMPLES_AT_ONCE = 64


class Busy(Exception):
    pass


class Batcher:
    """`work` gives a result for each item. At most `limit` items wait."""

    def __init__(self, work: Callable[[list[Any]], list[Any]], limit: int) -> None:
        self._work, self.limit, self.waiting = work, limit, 0
        self._queue: deque[tuple[Sequence[Any], asyncio.Future[list[Any]]]] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._draining: asyncio.Task[None] | None = None

    async def __call__(self, items: Sequence[Any]) -> list[Any]:
        if self.waiting + len(items) > self.limit:
            raise Busy
        self.waiting += len(items)
        self._queue.append((items, done := asyncio.get_running_loop().create_future()))
        self._draining = self._draining or asyncio.create_task(self._drain())
        return await asyncio.shield(done)

    async def _drain(self) -> None:
        while self._queue:
            taken, items = [], list[Any]()
            while self._queue and len(items) < _EXAMPLES_AT_ONCE:
                taken.append(self._queue.popleft())
                items += taken[-1][0]
            self.waiting -= len(items)
            try:
                results = iter(await asyncio.wrap_future(self._thread.submit(self._work, items)))
            except Exception as error:
                for _, done in taken:
                    done.set_exception(error)
            else:
                for own, done in taken:
                    done.set_result([next(results) for _ in own])
        self._draining = None
