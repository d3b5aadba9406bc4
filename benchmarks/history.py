"""Whether ingest, a window pass, the pages and memory stay flat as the stored history grows tenfold."""

import re
from contextlib import closing
from functools import partial

import httpx2
import ingest
import report
import rig
import traffic

SIZES = (500_000, 5_000_000)
MEASURED_SPANS = 50_000
ROUNDS = 3
QUICK_MS = 300
MOST_MEMORY_GROWTH = 1.25


def signed_in(server: rig.Rig) -> httpx2.Client:
    browser = httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", timeout=120, trust_env=False)
    welcome = re.search(r"/app/welcome/\w+", server.output)[0]
    csrf = re.search(r'name="csrf" value="(\w+)"', browser.get(welcome).text)[1]
    browser.post(welcome, data={"csrf": csrf, "email": "owner@example.com", "name": "Owner", "password": "x7" * 10})
    return browser


def pages(server: rig.Rig) -> dict[str, str]:
    project = f"/app/workspaces/1/projects/{server.project_id}"
    incident = server.api("GET", f"/projects/{server.project_id}/incidents?detector=cost_spike")["items"]
    incident = next(each for each in incident if each["trace_id"])
    return {
        "all projects": "/app",
        "overview, 24 hours": project,
        "overview, 30 days": f"{project}?range=30d",
        "incidents": f"{project}/incidents",
        "one incident": f"{project}/incidents/{incident['id']}",
        "traces": f"{project}/traces",
        "traces, a filter with no match": f"{project}/traces?tool=none",
        "traces, above any cost": f"{project}/traces?min_cost_usd=100",
        "one trace": f"{project}/traces/{incident['trace_id']}",
        "alerts": f"{project}/alerts",
        "coverage": f"{project}/coverage",
        "set-up": f"{project}/setup",
        "settings": f"{project}/settings",
    }


def at_size(size: int) -> tuple[float, float, dict[str, float], float]:
    """The ingest rate, its yardstick, the times in ms, and the memory."""
    with rig.running() as server, closing(signed_in(server)) as browser:
        server.fill(traffic.eight_days(size - ROUNDS * MEASURED_SPANS))
        batches = [list(traffic.recent(MEASURED_SPANS, heavy=True)) for _ in range(ROUNDS)]
        rate, decoded = ingest.median_round([ingest.paced(server, batch) for batch in batches])
        times = {"a window pass, on request": rig.median_ms(server.sweep)}
        for name, address in pages(server).items():
            times[f"page: {name}"] = rig.median_ms(partial(_fetch, browser, address))
        return rate, decoded, times, rig.memory_mib(server.process.pid)


def _fetch(browser: httpx2.Client, address: str) -> None:
    browser.get(address).raise_for_status()


def measure() -> None:
    report.heading(f"From {SIZES[0]:,} to {SIZES[1]:,} stored spans, over 8 days, with 1% of traces above the floors")
    rates, yardsticks, times, memory = zip(*map(at_size, SIZES), strict=True)
    shares = [rate / decoded for rate, decoded in zip(rates, yardsticks, strict=True)]
    value = " → ".join(f"{rate:,.0f}/s ({share:.0%})" for rate, share in zip(rates, shares, strict=True))
    report.figure("stored and swept", value, "two thirds", holds=3 * shares[1] >= 2 * shares[0])
    for name, before in times[0].items():
        after = times[1][name]
        holds = after <= 2 * before or after < QUICK_MS
        report.figure(name, f"{before:.0f} → {after:.0f} ms", f"twice, or {QUICK_MS} ms", holds=holds)
    holds = memory[1] <= MOST_MEMORY_GROWTH * memory[0]
    report.figure("memory, all processes", f"{memory[0]:.0f} → {memory[1]:.0f} MiB", "flat", holds=holds)
