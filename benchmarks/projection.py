"""A model of the time on many ranks, from compute and bytes measured on one. Its figures are projections.

    time(n) = serial + parallel / n + exchanges(n) * (local(n) + transfer(n))
    transfer(n) = 3 log2(n) latency + 2 (n - 1) / n * payload(n) / bandwidth

An exchange is a roll call and an all-reduce by halving and doubling. Each rank has one thread and a link of
its own, and all are equally fast. The model says nothing of how well the result learns.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks.harness import cells, heading

RANKS = (1, 16, 64, 100, 256, 1000)


@dataclass(frozen=True)
class Network:
    name: str
    bandwidth: float  # bytes a second
    latency: float  # seconds


# Nominal, not measured.
NETWORKS = (
    Network("1 Gb/s, 100 µs", 125e6, 100e-6),
    Network("10 Gb/s, 30 µs", 1.25e9, 30e-6),
    Network("100 Gb/s, 2 µs", 12.5e9, 2e-6),
)


@dataclass(frozen=True)
class Job:
    name: str
    parallel: float  # seconds of one rank's work that the ranks share out
    serial: float  # seconds that every rank spends
    exchanges: Callable[[int], float]  # in the run, on so many ranks
    payload: Callable[[int], float]  # bytes summed in one exchange
    local: Callable[[int], float]  # seconds of a rank's own work for one exchange

    def seconds(self, ranks: int, network: Network) -> float:
        if ranks == 1:
            return self.serial + self.parallel
        transfer = 2 * (ranks - 1) / ranks * self.payload(ranks) / network.bandwidth
        exchange = self.local(ranks) + 3 * math.log2(ranks) * network.latency + transfer
        return self.serial + self.parallel / ranks + self.exchanges(ranks) * exchange

    def limit(self, network: Network) -> int | None:
        """The fewest ranks that waste half of their time."""
        alone, counts = self.seconds(1, network), range(2, RANKS[-1] + 1)
        return next((ranks for ranks in counts if ranks * self.seconds(ranks, network) > 2 * alone), None)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def print_projection(jobs: Iterable[Job]) -> None:
    columns = ["PROJECTION", "link of each rank", *(f"{n:,}" for n in RANKS), "half the time is wasted from"]
    heading(*columns)
    for job in jobs:
        for network in NETWORKS:
            times, limit = (duration(job.seconds(ranks, network)) for ranks in RANKS), job.limit(network)
            end = f"{limit} ranks" if limit else f"over {RANKS[-1]:,} ranks"
            cells(job.name, network.name, *times, end)
