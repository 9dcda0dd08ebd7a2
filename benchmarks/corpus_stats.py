"""Time and memory of `corpus stats` on made articles, with planted near-duplicates.

python benchmarks/corpus_stats.py 200000
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ringkas.corpus import Article, write_articles

WORDS, FOOTER_WORDS, COPY_EVERY = 350, 90, 100


def made_articles(count: int) -> Iterator[Article]:
    """As long as LipKey's, with Zipf's vocabulary, and all with one footer."""
    chance = np.random.default_rng(0)

    def sentences(length: int) -> list[str]:
        ranks = (chance.zipf(1.2, (length // 10, 10)) % 500_000).tolist()
        return [f"K{' k'.join(map(str, row))}." for row in ranks]

    footer, body = sentences(FOOTER_WORDS), [""]
    for number in range(1, count + 1):
        body = sentences(WORDS) if number % COPY_EVERY else [*sentences(10), *body[1:]]
        title, *summary = sentences(30)
        text, phrases = " ".join(body + footer), tuple(title.split()[:4])
        yield Article(str(number), "id", text, title, " ".join(summary), phrases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("articles", type=int)
    count = parser.parse_args().articles
    with tempfile.TemporaryDirectory() as folder:
        write_articles(made_articles(count), file := Path(folder, "made.jsonl"))
        command = [
            sys.executable,
            "-m",
            "ringkas",
            "corpus",
            "stats",
            file,
            "--json",
            "--workers=1",
        ]
        start = time.monotonic()
        found = json.loads(subprocess.check_output(command))["all"]["near_duplicates"]
        seconds, usage = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU")
    print(f"{usage.ru_maxrss / 1024:.0f} MB; {found} near-duplicates of {count // COPY_EVERY}")


if __name__ == "__main__":
    main()
