import json
from pathlib import Path

import lxml.html
import pytest

from ringkas.extract import parallel
from ringkas.jobs.corpus_description import corpus_stats
from tests.commands import attempt, finish, refusal, ringkas, start
from tests.made import SAMPLE, SHORT, short_corpus, write_lines

STORED_RUN = Path(__file__).parents[1] / "jobs/run_v1/run"


def stats(*arguments):
    return json.loads(ringkas("corpus", "stats", *arguments, "--json"))


def test_a_folder_its_files_and_python_give_the_same_figures():
    whole = stats(SAMPLE)
    files = stats(*(SAMPLE / f"{split}.jsonl" for split in ("train", "dev", "test")))
    assert whole == corpus_stats(SAMPLE)
    assert {name: row["articles"] for name, row in whole["splits"].items()} == {
        "train": 44,
        "dev": 6,
        "test": 10,
    }
    assert list(files["splits"].values()) == list(whole["splits"].values())
    assert stats(SAMPLE / "dev.jsonl")["all"] == whole["splits"]["dev"]


def test_workers_give_what_one_process_gives(monkeypatch):
    alone = stats(SAMPLE / "train.jsonl", "--workers=1", "--model=bytes")
    monkeypatch.setattr(parallel, "_SERIAL_SECONDS", 0)
    assert stats(SAMPLE / "train.jsonl", "--workers=2", "--model=bytes") == alone


def test_the_reading_flags_apply(tmp_path):
    (tmp_path / "a.csv").write_bytes("naskah,tags\nCafé tutup.,kopi/teh\n".encode("cp1252"))
    flags = ["--column=article=naskah", "--encoding=cp1252", "--keyphrase-separator=/"]
    found = stats(tmp_path / "a.csv", *flags, "--language=id")["languages"]["id"]
    assert (found["article/words_mean"], found["keyphrases/total"]) == (2, 2)


def test_tables_and_page_show_the_figures_and_keep_text_as_text(tmp_path):
    name = "<script>\x1b[2J"
    records = [SHORT[0] | {"id": name, "date": "2021-03-04"}, *SHORT[1:]]
    corpus, page = short_corpus(tmp_path / "corpus", records), tmp_path / "out/page.html"
    arguments = ("corpus", "stats", corpus, "--html", page, "--model=bytes")
    text, _ = finish(start(*arguments, blocked=("jax", "tensorflow", "seqio")))
    tree = lxml.html.parse(page)
    rows = [[cell.text_content() for cell in row] for row in tree.iter("tr")]
    for row in (
        ["all", "12", "4.2", "1.0", "21", "1.8", "1.0", "71.4", "71.4"],
        ["duplicate, of an earlier split", "0", "4", "4", "8"],
        ["2021", "3"],
    ):
        assert row in rows
        assert " ".join(row) in [" ".join(line.split()) for line in text.splitlines()]
    assert "\x1b" not in text and "<script>" in tree.getroot().text_content()
    assert (len(tree.xpath("//svg")), tree.xpath("//script")) == (2, [])


def test_truncation_is_counted_at_the_models_lengths(tmp_path):
    # A marker and the end token leave 8 of 10 places.
    records = [
        {"article": "a" * n, "title": "b" * (n + 2), "language": "en"} for n in (7, 8, 9, 99)
    ]
    file = write_lines(tmp_path / "a.jsonl", records)
    found = stats(file, "--model=bytes", "--inputs-length=10", "--targets-length=11")["all"]
    assert (found["article/truncated"], found["title/truncated"]) == (50, 75)
    lengths = json.loads((STORED_RUN / "run.json").read_text())["lengths"]
    assert stats(file, "--model", STORED_RUN)["model"]["lengths"] == lengths


def test_unknown_tokens_are_a_share_of_the_texts_own(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nrain\nfell\n")
    file = write_lines(tmp_path / "a.jsonl", [{"article": "rain fell rain මාරු", "language": "en"}])
    assert stats(file, "--model", tmp_path)["all"]["article/unknown"] == 25


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--html", "{file}"], "also an input"),
        (["--inputs-length=64"], "--model"),
        (["--model=bytes", "--targets-length=0"], "at least 8"),
        (["--workers=0"], "--workers"),
        (["{file}.absent"], "does not exist"),
        ([], "no article"),
    ],
)
def test_mistakes_are_named(tmp_path, flags, message):
    file = write_lines(tmp_path / "a.jsonl", [])
    assert message in refusal("corpus", "stats", file, *(flag.format(file=file) for flag in flags))


def test_corpus_alone_lists_the_commands_and_a_misspelt_one_gets_the_nearest():
    status, output, errors = attempt("corpus")
    assert (status, output) == (2, "") and "corpus stats" in errors
    assert ringkas("corpus", "--help") == errors
    assert "Did you mean 'corpus stats'" in refusal("corpus", "stat")
