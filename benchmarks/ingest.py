"""How fast spans are stored and swept, and what they and an idle server take up."""

import statistics
import time

import report
import rig
import workload
from traffic import SPANS_PER_REQUEST

SHAPES = {"facts only": (False, 600, 450), "with prompts": (True, 300, 900)}  # content, requests, most bytes a span
LEAST_SHARE = 0.12
MOST_IDLE_MIB = 250
ROUNDS = 3
YARDSTICK_REQUESTS = 300


def paced(server: rig.Rig, requests: list[bytes]) -> tuple[float, float]:
    """The rate and its yardstick. A shared machine's speed drifts, so that is taken just before and just after."""
    sample = requests[:YARDSTICK_REQUESTS]
    before, rate, after = workload.decode_rate(sample), server.rate(requests), workload.decode_rate(sample)
    return rate, statistics.harmonic_mean([before, after])


def median_round(rounds: list[tuple[float, float]]) -> tuple[float, float]:
    return sorted(rounds, key=lambda each: each[0] / each[1])[len(rounds) // 2]


def share(rate: float, decoded: float) -> str:
    return f"{rate:,.0f}/s, {rate / decoded:.1%} of {decoded:,.0f}/s"


def measure() -> None:
    report.heading(f"Ingest: {rig.SENDERS} senders, the median of {ROUNDS} rounds, each on a new server")
    for shape, (content, count, most_bytes) in SHAPES.items():
        requests = list(workload.requests(count, content=content))
        rounds = []
        for _ in range(ROUNDS):
            with rig.running() as server:
                rounds.append(paced(server, requests))
                server.stop()  # which folds the write-ahead log into the database
                disk = rig.disk_bytes(server.folder) / (count * SPANS_PER_REQUEST)
        rate, decoded = median_round(rounds)
        holds = rate >= LEAST_SHARE * decoded
        report.figure(f"stored and swept, {shape}", share(rate, decoded), f"{LEAST_SHARE:.0%}", holds=holds)
        report.figure(f"disk a span, {shape}", f"{disk:.0f} bytes", f"{most_bytes}", holds=disk <= most_bytes)
    with rig.running() as server:
        time.sleep(3)
        idle = rig.memory_mib(server.process.pid)
    report.figure("idle memory, all processes", f"{idle:.0f} MiB", f"{MOST_IDLE_MIB}", holds=idle <= MOST_IDLE_MIB)
