"""How the benchmarks' Python side times a call. `benches/peers/run` puts it on the path."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

Result = TypeVar("Result")

# A turn lasts until it has taken the first time and made two calls, or has taken the second.
TURN_SECONDS = (0.02, 0.08)
PROCESSORS = os.sched_getaffinity(0)


def timed(call: Callable[[], Result]) -> tuple[float, Result]:
    """The seconds that `call` takes by the wall clock, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def wait_until_idle() -> None:
    """Lets the last contestant's threads stop spinning."""
    for _ in range(100):
        start = time.process_time()
        time.sleep(0.005)
        if time.process_time() - start < 0.001:
            return
    raise RuntimeError("some threads never stop spinning")


def bind_threads(own: set[int], others: set[int]) -> None:
    for thread in map(int, os.listdir("/proc/self/task")):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, own if thread == os.getpid() else others)


@contextmanager
def own_processor() -> Iterator[None]:
    """On a busy machine, a worker would else often wake on the processor of its caller."""
    own = {min(PROCESSORS)}
    bind_threads(own, PROCESSORS - own or own)
    try:
        yield
    finally:
        bind_threads(PROCESSORS, PROCESSORS)


def take_turn(call: Callable[[], object]) -> float:
    """The least time of a call, in seconds."""
    wait_until_idle()
    times: list[float] = []
    with own_processor():
        while sum(times) < TURN_SECONDS[len(times) < 2]:
            times.append(timed(call)[0])
    return min(times)
