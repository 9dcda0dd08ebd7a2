"""The tagger beside Annif on a corpus with train, dev and test: F1@5, calibration and speed.

    python benchmarks/tagger_beside_annif.py CORPUS --stemmer russian --work FOLDER

Annif is installed into an environment of its own in FOLDER, where both sides' models are kept.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from ringkas.corpus import Article, open_corpus
from ringkas.extract import extract
from ringkas.extract.tagger import load_tagger
from ringkas.metrics import score_articles
from ringkas.report import format_table
from ringkas.text import normal_form

ROUND = 10  # Articles that each side tags in its turn.


def scores(tags, articles):
    pairs = zip(articles, tags, strict=True)
    found = score_articles([Article(a.id, a.language, keyphrases=x) for a, x in pairs], articles)
    return {name: found[f"keyphrases/{name}"] for name in ("f1@5", "em_r@10", "f1@m")}


def calibration_error(predictions, articles):
    """The mean gap between score and accuracy over the suggested tags, in ten bins of score."""
    chances, right = np.array(
        [
            (score, normal_form(tag) in map(normal_form, article.keyphrases))
            for article, each in zip(articles, predictions, strict=True)
            for tag, score in zip(each.keyphrases, each.keyphrase_scores, strict=True)
        ]
    ).T
    gaps = np.bincount(np.minimum(chances * 10, 9).astype(int), chances - right)
    return 100 * np.abs(gaps).sum() / len(chances)


def start_annif(flags, splits):
    environment = flags.work / "environment"
    if not (environment / "bin/annif").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "-q", "annif[omikuji]"], check=True)

    def record(article):
        text = " ".join(f"{article.title or ''}. {article.article}".split())
        return {"text": text, "tags": list(map(normal_form, article.keyphrases or ()))}

    records = {split: list(map(record, articles)) for split, articles in splits.items()}
    (flags.work / "splits.json").write_text(json.dumps(records))
    script, language = (
        Path(__file__).resolve().with_name("annif_peer.py"),
        splits["train"][0].language,
    )
    command = [(environment / "bin/python").absolute(), script, language, flags.stemmer]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    peer = subprocess.Popen(command, cwd=flags.work, text=True, bufsize=1, **pipes)
    assert "ready\n" in peer.stdout
    return peer


def race(tagger, peer, splits):
    """Returns each side's milliseconds for an article. Both have seen dev, and neither test."""
    for article in splits["dev"]:
        tagger.predict(article, scores=True)
    ours = theirs = 0.0
    for first in range(0, len(splits["test"]), ROUND):
        start = time.perf_counter()
        for article in splits["test"][first : first + ROUND]:
            tagger.predict(article, scores=True)
        ours += time.perf_counter() - start
        print([first, first + ROUND], file=peer.stdin)
        theirs += float(peer.stdout.readline())
    return [1000 * seconds / len(splits["test"]) for seconds in (ours, theirs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--stemmer", help="NLTK's name of the language; without it, no Annif")
    parser.add_argument("--work", type=Path, required=True)
    flags = parser.parse_args()
    corpus, folder = open_corpus(flags.corpus), flags.work / "tagger"
    splits = {split: list(corpus.read(split)) for split in ("train", "dev", "test")}
    if not folder.exists():
        extract([], "tagger", fit=splits["train"], save=folder)
    tagger, test, rows = load_tagger(folder), splits["test"], {}
    if flags.stemmer:
        with start_annif(flags, splits) as peer:
            print(
                "ms for an article: ours {:.1f}, Omikuji {:.1f}".format(*race(tagger, peer, splits))
            )
        found = json.loads((flags.work / "found.json").read_text())
        ensembles = (name for name in found["dev"] if name.startswith("ensemble"))
        best = max(ensembles, key=lambda name: scores(found["dev"][name], splits["dev"])["f1@5"])
        rows = {name: scores(found["test"][name], test) for name in ("Omikuji", "MLLM", best)}
    for name, threshold in (("--threshold auto", "auto"), ("tagger", None)):
        ours = [tagger.predict(each, scores=True, threshold=threshold) for each in test]
        rows[name] = scores([each.keyphrases for each in ours], test)
    print(format_table(rows))
    new = [
        normal_form(x) in map(normal_form, a.keyphrases)
        for a, p in zip(test, ours, strict=True)
        for x in p.new_keyphrases
    ]
    print(
        f"Calibration error {calibration_error(ours, test):.1f}. "
        f"New tags: {len(new)}, of which {sum(new)} right."
    )


if __name__ == "__main__":
    main()
