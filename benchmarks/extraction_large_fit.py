"""Fits the tagger through the command on a generated corpus, and reports time and memory.

    python benchmarks/extraction_large_fit.py [--articles 100000] [--tags 10000] [--words 300]

Words and tags follow Zipf's law. Each tag has its own cue words, and is spelt out in about half of
its articles. The memory is that of the largest process, so use one core to see the whole.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np

from ringkas.corpus import Article, read_articles, write_articles
from ringkas.extract import extract
from ringkas.metrics import score_articles

VOCABULARY = 100_000
HELD_OUT = 200
STOP_WORDS = ["the", "of", "and", "in", "to", "a", "was", "for", "with", "on"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int, default=100_000)
    parser.add_argument("--tags", type=int, default=10_000)
    parser.add_argument("--words", type=int, default=300)
    flags = parser.parse_args()
    stream = generate(flags.tags, flags.words)
    with tempfile.TemporaryDirectory() as folder:
        train, model = Path(folder, "train.jsonl"), Path(folder, "tagger")
        write_articles(islice(stream, flags.articles), train)
        used = {tag for article in read_articles(train) for tag in article.keyphrases or ()}
        print(f"{flags.articles:,} articles of {flags.words} words, {len(used):,} tags", flush=True)

        start = time.monotonic()
        command = ["extract", "--method", "tagger", "--fit", str(train), "--save", str(model)]
        subprocess.run([sys.executable, "-m", "ringkas", *command], check=True)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"fit and save: {time.monotonic() - start:.0f} s, "
            f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss / 1e6:.2f} GB; "
            f"{sum(file.stat().st_size for file in model.iterdir()) / 1e6:.0f} MB on disk"
        )

        held_out = list(islice(stream, HELD_OUT))
        predictions = extract(held_out, "tagger", model=model)
        start = time.process_time()
        tagged = list(predictions)
        rate = HELD_OUT / (time.process_time() - start)
        recall = score_articles(tagged, held_out)["keyphrases/em_r@10"]
        print(f"tagging: {rate:.0f} articles a second, em-R@10 {recall:.1f}")


def generate(tags: int, words: int) -> Iterator[Article]:
    rng = np.random.default_rng(0)
    syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aeiou"]
    every = ["".join(parts) for parts in product(syllables, repeat=3)]
    vocabulary = rng.permutation(np.array(every, object))[:VOCABULARY]
    names = [" ".join(rng.choice(vocabulary, 1 + tag % 2)) + "n" for tag in range(tags)]
    cues = rng.integers(VOCABULARY, size=(tags, 20))
    word_odds, tag_odds = (np.cumsum(1 / np.arange(10, 10 + n)) for n in (VOCABULARY, tags))
    for number in range(sys.maxsize):
        own = np.unique(np.searchsorted(tag_odds, rng.random(4) * tag_odds[-1]))
        text = vocabulary[np.searchsorted(word_odds, rng.random(words) * word_odds[-1])]
        kind = rng.random(words)
        text[kind < 0.3] = rng.choice(STOP_WORDS, (kind < 0.3).sum())
        text[kind > 0.9] = vocabulary[rng.choice(cues[own].ravel(), (kind > 0.9).sum())]
        for tag in own[rng.random(len(own)) < 0.5]:
            text[rng.integers(words, size=2)] = names[tag]
        title, *body = (" ".join(text[at : at + 15]).capitalize() for at in range(0, words, 15))
        keyphrases = tuple(names[tag] for tag in own)
        yield Article(str(number), "en", ". ".join(body) + ".", title, keyphrases=keyphrases)


if __name__ == "__main__":
    main()
