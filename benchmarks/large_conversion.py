"""Measures `corpus convert` on generated articles: time and peak memory."""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import ringkas


def generated(count):
    """Articles of about 440 words, cut from a long shuffle of the bundled sample's words."""
    lines = (Path(ringkas.__file__).parent / "sample" / "train.jsonl").read_bytes().splitlines()
    draw = random.Random(0)
    pool = draw.choices([w for line in lines for w in json.loads(line)["article"].split()], k=10**6)

    def words(length):
        start = draw.randrange(len(pool) - length)
        return pool[start : start + length]

    for number in range(count):
        lengths = {"article": draw.randrange(140, 740), "title": 9, "summary": 25}
        record = {"id": number, "language": "id"}
        record |= {field: " ".join(words(length)) for field, length in lengths.items()}
        yield record | {"keyphrases": [word.strip(",;") for word in words(4)]}


def write_inputs(folder, count):
    with (
        (folder / "in.jsonl").open("w", encoding="utf-8") as lines,
        (folder / "in.csv").open("w", encoding="utf-8", newline="") as table,
    ):
        rows = csv.writer(table)
        rows.writerow(["id", "language", "text", "title", "description", "keywords"])
        for record in generated(count):
            lines.write(json.dumps(record) + "\n")
            # Joined keyphrases are the costly case: the reader has to see the whole file first.
            rows.writerow((record | {"keyphrases": "; ".join(record["keyphrases"])}).values())


def measure(folder, source, output):
    command = [sys.executable, "-m", "ringkas", "corpus", "convert", source, "--output", output]
    process = subprocess.Popen(command, cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Converting {source} failed.")
    print(
        f"{source} ({(folder / source).stat().st_size / 1e9:.2f} GB) to {output}: "
        f"{usage.ru_utime + usage.ru_stime:.0f} CPU seconds, {usage.ru_maxrss * 1024 / 1e6:.0f} MB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int, default=500_000)
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(folder := Path(scratch), parser.parse_args().articles)
        measure(folder, "in.jsonl", "out.parquet")
        measure(folder, "in.csv", "out.jsonl")


if __name__ == "__main__":
    main()
