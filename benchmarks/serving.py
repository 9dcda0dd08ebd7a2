"""Loads `ringkas serve` on loopback, with a reload in the middle, and reports what clients saw.

    python benchmarks/serving.py ARTICLES MODEL... [--clients 16] [--seconds 120]

One MODEL is a tagger. Each client sends one article, and the next as soon as it has the answer.
"""

import argparse
import collections
import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from ringkas.corpus import read_articles, to_record

SAMPLES = 8  # Of the server's memory. The reload comes after half of them.


def metric(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [x.value for family in families for x in family.samples if x.name == name]


def load(client, records, clients, seconds, reloads, **options):
    """Prints the statuses, the throughput and the latencies."""
    start, bodies = time.monotonic(), itertools.cycle(records)

    def call(_):
        seen = []
        while (sent := time.monotonic()) < start + seconds:
            response = client.post("/v1/predict", json={"articles": [next(bodies)], **options})
            seen.append((response.status_code, time.monotonic() - sent))
        return seen

    with ThreadPoolExecutor(clients + 1) as threads:
        results, memory = threads.map(call, range(clients)), []
        for number in range(1, 1 + SAMPLES * reloads):
            time.sleep(max(0, start + number * seconds / SAMPLES - time.monotonic()))
            memory += metric(client, "process_resident_memory_bytes")
            if number == SAMPLES // 2:
                reload = threads.submit(client.post, "/v1/reload")
        statuses, latencies = zip(*itertools.chain(*results), strict=True)
    rate = len(statuses) / (time.monotonic() - start)
    p50, p95, p99 = 1000 * np.percentile(latencies, [50, 95, 99])
    print(
        f"{clients} clients {options}: {dict(collections.Counter(statuses))}, {rate:.1f} a second"
    )
    print(f"  ms: median {p50:.0f}, 95% {p95:.0f}, 99% {p99:.0f}", flush=True)
    if reloads:
        print(f"  reload: {reload.result().status_code}; MB: {[round(x / 1e6) for x in memory]}")
        sums, counts = (metric(client, f"ringkas_batch_articles_{x}") for x in ("sum", "count"))
        print(f"  articles in a generator's batch: {sums[-1] / max(counts[-1], 1):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("articles")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=120)
    flags = parser.parse_args()
    records = list(map(to_record, read_articles(flags.articles)))
    command = [sys.executable, "-m", "ringkas", "serve", *flags.models, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "Serving" in line).split()[-1]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                load(client, records, flags.clients, flags.seconds, True)
                load(client, records, 1, 10, False)
                for clients in (1, flags.clients):
                    load(client, records, clients, 5, False, fields=["keyphrases"])
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
