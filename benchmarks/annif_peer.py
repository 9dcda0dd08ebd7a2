"""Annif's side of `tagger_beside_annif.py`. It runs in Annif's own environment, without ringkas.

It trains Omikuji and MLLM in the current folder, writes each system's best tags for dev and test,
and then times Omikuji on each range of test articles that standard input names.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

MLLM_ARTICLES = 1000  # The newest. It learns only a few weights, and is slow to train.
WEIGHTS = ((1, 2), (1, 1), (2, 1), (4, 1))  # Of Omikuji and MLLM.
PROJECT = "[{0}]\nname={0}\nlanguage={1}\nbackend={0}\nanalyzer=snowball({2})\nvocab=tags\n"


def train(splits, language, stemmer):
    from nltk.tokenize.punkt import PunktTrainer, save_punkt_params

    # NLTK's sentence splitter is trained on the corpus, so that nothing is downloaded.
    folder = Path("nltk/tokenizers/punkt_tab/english")
    folder.mkdir(parents=True, exist_ok=True)
    texts = (each["text"] for each in splits["train"][-200:])
    save_punkt_params(PunktTrainer("\n\n".join(texts)).get_params(), str(folder))

    tags = dict.fromkeys(tag for each in splits["train"] for tag in each["tags"])
    uris = {tag: f"<urn:tag:{number}>" for number, tag in enumerate(tags)}
    Path("tags.tsv").write_text("".join(f"{uri}\t{tag}\n" for tag, uri in uris.items()))
    rows = [f"{x['text']}\t{' '.join(map(uris.get, x['tags']))}\n" for x in splits["train"]]
    Path("omikuji.tsv").write_text("".join(rows))
    Path("mllm.tsv").write_text("".join(rows[-MLLM_ARTICLES:]))
    projects = (PROJECT.format(name, language, stemmer) for name in ("omikuji", "mllm"))
    Path("projects.cfg").write_text("\n".join(projects))
    annif = Path(sys.executable).with_name("annif")
    for arguments in (
        ["load-vocab", "tags", "tags.tsv", "--language", language, "--force"],
        ["train", "omikuji", "omikuji.tsv"],
        ["train", "mllm", "mllm.tsv"],
    ):
        subprocess.run([annif, *arguments], check=True, stdout=sys.stderr)


def main():
    os.environ["NLTK_DATA"] = os.path.abspath("nltk")
    language, stemmer = sys.argv[1:]
    splits = json.loads(Path("splits.json").read_text())
    is_new = not Path("found.json").exists()
    if is_new:
        train(splits, language, stemmer)
    from annif.corpus import Document
    from annif.registry import AnnifRegistry
    from annif.suggestion import SuggestionBatch

    registry = AnnifRegistry("projects.cfg", "data", True)
    omikuji, mllm = map(registry.get_project, ("omikuji", "mllm"))

    def best(batch):
        rows = batch.filter(limit=10)
        return [[omikuji.subjects[x.subject_id].labels[language] for x in row] for row in rows]

    def suggestions(articles):
        documents = [Document(each["text"]) for each in articles]
        batches = [omikuji.suggest(documents), mllm.suggest(documents)]
        # As Annif's `ensemble` backend merges its sources.
        merged = {
            f"ensemble {a}:{b}": SuggestionBatch.from_averaged(batches, [a, b]) for a, b in WEIGHTS
        }
        return {
            k: best(x) for k, x in ({"Omikuji": batches[0], "MLLM": batches[1]} | merged).items()
        }

    if is_new:
        found = {split: suggestions(splits[split]) for split in ("dev", "test")}
        Path("found.json").write_text(json.dumps(found))
        os.execv(sys.executable, [sys.executable, *sys.argv])  # Its caches have seen the test.
    for each in splits["dev"]:
        best(omikuji.suggest([Document(each["text"])]))
    print("ready", flush=True)
    for line in sys.stdin:
        articles, start = splits["test"][slice(*json.loads(line))], time.perf_counter()
        for each in articles:
            best(omikuji.suggest([Document(each["text"])]))
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
