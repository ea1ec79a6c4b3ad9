"""Drives a server on this machine, and measures its rate, CPU time and latency."""

import asyncio
import itertools
import time
from dataclasses import dataclass

import numpy as np
import psutil

CALLERS = 64


@dataclass
class Result:
    rate: float  # answers a second
    cpu_us: dict[str, float]  # each process's CPU time an answer


async def top_rate(call, requests, check, pids, seconds, callers=CALLERS, answers_per_call=1):
    """Callers take the requests in turn, each as soon as its last one is answered."""
    pending, done = itertools.cycle(requests), 0

    async def caller(until):
        nonlocal done
        while time.perf_counter() < until:
            check(await call(next(pending)))
            done += answers_per_call

    await asyncio.gather(*(caller(time.perf_counter() + 0.5) for _ in range(callers)))  # warm-up
    done, before, started = 0, cpu_seconds(pids), time.perf_counter()
    await asyncio.gather(*(caller(started + seconds) for _ in range(callers)))
    elapsed, after = time.perf_counter() - started, cpu_seconds(pids)
    return Result(
        done / elapsed, {name: (after[name] - before[name]) / done * 1e6 for name in pids}
    )


async def first_pass_rate(call, requests, check, callers):
    """Each request once. A server that has just started has no pools of candidates yet."""
    pending, started = iter(requests), time.perf_counter()

    async def caller():
        for request in pending:
            check(await call(request))

    await asyncio.gather(*(caller() for _ in range(callers)))
    return len(requests) / (time.perf_counter() - started)


async def latency_ms(call, requests, check, rate, seconds):
    """p50 and p99 at a fixed arrival rate: a slow answer does not delay the next request."""
    loop, latencies, tasks = asyncio.get_running_loop(), [], []

    async def one(request):
        sent = time.perf_counter()
        check(await call(request))
        latencies.append(time.perf_counter() - sent)

    started = time.perf_counter()
    for number, request in zip(range(int(rate * seconds)), itertools.cycle(requests)):
        if (wait := started + number / rate - time.perf_counter()) > 0:
            await asyncio.sleep(wait)
        tasks.append(loop.create_task(one(request)))
    await asyncio.gather(*tasks)
    return np.quantile(latencies, [0.5, 0.99]) * 1000


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def cpu_seconds(pids):
    return {
        name: sum(sum(process.cpu_times()[:2]) for process in family(pid))
        for name, pid in pids.items()
    }


def pin(pid, *cores):
    for thread in psutil.Process(pid).threads():
        psutil.Process(thread.id).cpu_affinity(list(cores))
