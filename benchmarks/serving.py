"""Loads `ringkas serve` on loopback, and reports what clients saw.

    python benchmarks/serving.py ARTICLES MODEL... [--clients 16] [--seconds 20] [--soak 300]

One MODEL is a tagger. Each client sends one article, and the next once it has the answer. In the
soak a quarter of them hang up or stall, a quarter ask for tags alone, and the models are reloaded.
"""

import argparse
import collections
import contextlib
import itertools
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from ringkas.corpus import read_articles, to_record

SAMPLES = 10  # Of the server's memory. The reload comes after half of them.
KINDS = {"tags": {"fields": ["keyphrases"]}, "all fields": {}}
PAUSE = 0.5  # Seconds between a soak's requests for tags, and before a client hangs up.


class Load:
    def __init__(self, client, records, seconds):
        self.client, self.records = client, itertools.cycle(records)
        self.start = time.monotonic()
        self.end = self.start + seconds
        self.seen = collections.defaultdict(list)  # By kind: statuses and latencies.

    def metric(self, name):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return next(x.value for family in families for x in family.samples if x.name == name)

    def ask(self, kind, pause=0):
        while (sent := time.monotonic()) < self.end:
            body = {"articles": [next(self.records)], **KINDS[kind]}
            try:
                status = self.client.post("/v1/predict", json=body).status_code
            except httpx.TransportError as error:
                status = type(error).__name__
            self.seen[kind].append((status, time.monotonic() - sent))
            time.sleep(pause)

    def misbehave(self, stalls):
        """Hangs up after each request, or else stops in its body until the server drops it."""
        address = self.client.base_url.host, self.client.base_url.port
        while (left := self.end - time.monotonic()) > 0:
            body = json.dumps({"articles": [next(self.records)]}).encode()
            head = "POST /v1/predict HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            with socket.create_connection(address) as link, contextlib.suppress(OSError):
                link.sendall(head.encode() + body[: -1 if stalls else None])
                link.settimeout(left if stalls else PAUSE)
                link.recv(1)

    def report(self, name):
        seconds = time.monotonic() - self.start
        for kind, seen in self.seen.items():
            statuses, latencies = zip(*seen, strict=True)
            median, p95 = 1000 * np.percentile(latencies, [50, 95])
            print(
                f"{name}, {kind}: {dict(collections.Counter(statuses))}, "
                f"{len(seen) / seconds:.1f} a second, median {median:.0f} ms, 95% {p95:.0f} ms",
                flush=True,
            )


def steady(load, kind, clients):
    before = load.metric("process_cpu_seconds_total")
    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(load.ask, [kind] * clients))
    load.report(f"{clients} clients")
    used = load.metric("process_cpu_seconds_total") - before
    print(f"  the server's CPU time for each: {1000 * used / len(load.seen[kind]):.0f} ms")


def soak(load, clients):
    quarter, memory = clients // 4, []
    with ThreadPoolExecutor(clients + 1) as threads:
        work = [threads.submit(load.misbehave, number % 2) for number in range(quarter)]
        work += [threads.submit(load.ask, "tags", PAUSE) for _ in range(quarter)]
        work += [threads.submit(load.ask, "all fields") for _ in range(clients - 2 * quarter)]
        for number, when in enumerate(np.linspace(load.start, load.end, SAMPLES + 1)[1:], 1):
            time.sleep(max(0, when - time.monotonic()))
            memory.append(round(load.metric("process_resident_memory_bytes") / 1e6))
            if number == SAMPLES // 2:
                reload = threads.submit(load.client.post, "/v1/reload")
    for each in work:
        each.result()
    load.report("Soak")
    print(f"  reload: {reload.result().status_code}; MB: {memory}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("articles")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=20, help="of each steady load")
    parser.add_argument("--soak", type=float, default=300, help="seconds; 0 skips it")
    flags = parser.parse_args()
    records = list(map(to_record, read_articles(flags.articles)))
    command = [sys.executable, "-m", "ringkas", "serve", *flags.models, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "Serving" in line).split()[-1]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                while not client.get("/healthz").json().get("warm", True):
                    time.sleep(PAUSE)
                for kind, clients in itertools.product(KINDS, (1, flags.clients)):
                    steady(Load(client, records, flags.seconds), kind, clients)
                if flags.soak:
                    soak(Load(client, records, flags.soak), flags.clients)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
