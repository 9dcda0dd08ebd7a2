import io
import json
import subprocess
import sys

import pytest

from ringkas.cli.main import main
from ringkas.corpus.values import MAX_CHARACTERS
from tests.made import SAMPLE, read_lines, sample_articles, write_lines

TEXT = "Banjir merendam desa. Warga mengungsi ke sekolah."


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder of small files, and returns its status, lines and notices."""
    monkeypatch.chdir(tmp_path)
    record = {"language": "en", "title": "Storm", "article": "Rain. The dam. The town."}
    write_lines(tmp_path / "news.jsonl", [record])
    write_lines(tmp_path / "corpus/train.jsonl", [record | {"keyphrases": ["weather"]}])
    write_lines(tmp_path / "corpus/test.jsonl", [record | {"keyphrases": ["leak"]}])
    write_lines(tmp_path / "empty.jsonl", [])
    (tmp_path / "news.txt").write_text(TEXT)
    (tmp_path / "broken.jsonl").write_text("{\n")

    def call(line, *more, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = main(["extract", *line.split(), *map(str, more)])
        output = capsys.readouterr()
        return status, [json.loads(line) for line in output.out.splitlines()], output.err

    return call


@pytest.mark.parametrize("source", ["news.txt", "-"])
def test_plain_text_is_one_article_whose_language_is_detected(run, source):
    expected = {"id": "1", "language": "id", "summary": "Banjir merendam desa."}
    assert run(f"{source} --method lead", stdin=TEXT) == (0, [expected], "")


def test_json_lines_on_standard_input_can_be_read_twice_by_tfidf(run):
    stdin = '{"id": "b", "article": "dam, river"}\n{"id": "a", "article": "dam, town"}\n'
    assert run("- --method tfidf --language English --top 1", stdin=stdin)[1] == [
        {"id": "b", "language": "en", "keyphrases": ["river"]},
        {"id": "a", "language": "en", "keyphrases": ["town"]},
    ]


def test_no_title_leaves_the_titles_words_out(run):
    assert run("news.jsonl --method rake")[1][0]["keyphrases"] == ["Storm", "Rain", "dam", "town"]
    assert run("news.jsonl --method rake --no-title")[1][0]["keyphrases"] == ["Rain", "dam", "town"]


def test_top_counts_phrases_or_sentences(run):
    assert run("news.jsonl --method rake --top 2")[1][0]["keyphrases"] == ["Storm", "Rain"]
    assert run("news.jsonl --method lead --top 2")[1][0]["summary"] == "Rain. The dam."


@pytest.mark.parametrize("source", ["corpus", "corpus/train.jsonl", "-"])
def test_fit_reads_a_file_or_only_a_corpuss_train_split(run, tmp_path, source):
    stdin = (tmp_path / "corpus/train.jsonl").read_text()
    _, lines, _ = run(f"news.jsonl --method frequent --fit {source}", stdin=stdin)
    assert lines[0]["keyphrases"] == ["weather"]


def test_a_second_fit_adds_to_the_first(run, tmp_path):
    _, [line], _ = run("news.jsonl --method frequent --fit corpus --fit corpus/test.jsonl")
    assert sorted(line["keyphrases"]) == ["leak", "weather"]
    status, _, notices = run(
        "news.jsonl --method tfidf --fit corpus --fit - --output corpus/train.jsonl"
    )
    assert status == 2 and "also an input" in notices


def test_fitting_a_tagger_counts_the_tag_lists_that_it_leaves_out(run, tmp_path):
    record = {
        "language": "en",
        "article": "The dam held.\ndam, rain",
        "keyphrases": ["rain", "dam"],
    }
    write_lines(tmp_path / "leaky.jsonl", [record])
    status, _, notices = run("--method tagger --fit corpus --fit leaky.jsonl --save tagger")
    assert status == 0 and "tag list, which is left out: 1 in the training" in notices


@pytest.mark.parametrize(
    "command",
    [
        "predict a b --tags",
        "corpus build --urls",
    ],
)
def test_a_flag_for_one_file_warns_of_a_second(command, capsys):
    *_, flag = words = command.split()
    main([*words, "one", flag, "two"])
    assert f"{flag} takes one file: only 'two' is read" in capsys.readouterr().err


def test_a_saved_and_moved_tagger_gives_what_the_fitted_one_gave(run, tmp_path):
    articles = SAMPLE / "test.jsonl"
    status, fitted, _ = run(
        "--method tagger --save models/one --fit", SAMPLE / "dev.jsonl", articles
    )
    (tmp_path / "models/one").rename("moved")
    assert status == 0 and all(len(line["keyphrases"]) == 10 for line in fitted)
    assert run("--method tagger --model moved", articles) == (0, fitted, "")


def test_save_needs_no_articles(run):
    assert run("--method tagger --fit corpus --save tagger") == (0, [], "")
    assert "weather" in run("news.jsonl --method tagger --model tagger")[1][0]["keyphrases"]


def test_the_output_file_is_in_order_and_can_be_scored(run, capsys):
    references = SAMPLE / "test.jsonl"
    assert run("--method oracle --output out.jsonl", references) == (0, [], "")
    assert [line["id"] for line in read_lines("out.jsonl")] == [
        article.id for article in sample_articles("test")
    ]
    assert main(["score", "out.jsonl", "--references", str(references), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["summary/rouge1"] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("news.jsonl --method yak", "Did you mean 'yake'?"),
        ("--method yake", "No articles were named"),
        ("missing.jsonl --method yake", "missing.jsonl does not exist"),
        ("corpus --method yake --column isi", "FIELD=NAME"),
        ("broken.jsonl --method yake", "broken.jsonl, line 1"),
        ("news.txt --method yake --language xx", "Unknown language 'xx'"),
        ("news.jsonl --method yake --top 0", "at least 1"),
        ("news.jsonl --method yake --output news.jsonl", "is also an input"),
        ("news.jsonl --method yake --fit corpus", "yake cannot use --fit"),
        ("news.jsonl --method tfidf --save out", "tfidf cannot use --save"),
        ("news.jsonl --method rake --model out", "rake cannot use --model"),
        ("news.jsonl --method oracle", "needs reference summaries"),
        ("news.jsonl --method frequent", "Give --fit"),
        ("news.jsonl --method tagger", "or --model"),
        ("news.jsonl --method tagger --fit missing", "missing does not exist"),
        ("news.jsonl --method tagger --fit news.jsonl", "No training article has keyphrases"),
        ("news.jsonl --method tagger --fit corpus --model out", "Drop --fit"),
        ("news.jsonl --method tagger --fit corpus --save news.txt/out", "news.txt is a file"),
        ("news.jsonl --method tagger --model corpus", "holds no tagger.json"),
        ("news.jsonl --method tagger --model news.txt", "holds no tagger.json"),
        ("- --method tagger --fit -", "Only one input can be standard input"),
    ],
)
def test_a_mistake_gets_status_2_one_message_and_no_output(run, line, message):
    status, lines, notices = run(line)
    assert (status, lines, notices.count("\n")) == (2, [], 1)
    assert message in notices


def test_an_empty_file_is_nothing_to_fit_on(run):
    status, lines, notices = run("news.jsonl --method tagger --fit empty.jsonl")
    assert (status, lines) == (2, [])
    assert "no articles to fit on" in notices


def test_plain_text_past_the_limit_is_refused(run):
    status, lines, notices = run("- --method yake", stdin="rain " * (MAX_CHARACTERS // 5 + 1))
    assert (status, lines) == (2, [])
    assert "limit of 2,000,000 characters" in notices


def test_no_method_loads_jax_or_tensorflow():
    script = """
import sys
from ringkas.cli.main import main
for method in ("lead", "oracle", "rake", "tfidf", "yake", "textrank", "multipartite"):
    assert main(["extract", sys.argv[1], "--method", method]) == 0
for method in ("frequent", "tagger"):
    assert main(["extract", sys.argv[1], "--method", method, "--fit", sys.argv[1]]) == 0
print(sorted({"jax", "flax", "tensorflow", "seqio", "torch"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", script, str(SAMPLE / "dev.jsonl")]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "[]"
