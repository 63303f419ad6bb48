"""Use the cores for whole pieces of work, and not inside BLAS.

Our products are too narrow for BLAS's threads to help, and its rounding depends on their number.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

_MOST_THREADS = 4  # More would mostly wait for the interpreter.
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def on_one_thread(work: Callable[..., Result], *job: Any) -> Result:
    """Call ``work(*job)`` with BLAS held to one thread."""
    with _blas().limit(limits=1):
        return work(*job)


def _with_errors(handling: Any, work: Callable[..., Result], *job: Any) -> Result:
    """A new thread would not inherit how NumPy is to treat overflow."""
    with np.errstate(**handling):
        return work(*job)


def in_threads(work: Callable[..., Result], jobs: Iterable[Any]) -> Iterator[Result]:
    """Yield ``work(*job)`` for each job in order, on as many threads as BLAS was allowed."""
    count = min(max((pool["num_threads"] for pool in _blas().info()), default=1), _MOST_THREADS)
    if count == 1:
        yield from (work(*job) for job in jobs)
        return
    waiting, work = iter(jobs), partial(_with_errors, np.geterr(), work)
    with _blas().limit(limits=1), ThreadPoolExecutor(count - 1) as threads:
        while some := list(islice(waiting, count)):
            others = [threads.submit(work, *job) for job in some[1:]]
            yield work(*some[0])
            yield from (other.result() for other in others)
