import json
import subprocess
import sys

import pytest
from rouge_score.rouge_scorer import RougeScorer

from ringkas.cli.main import main
from ringkas.corpus import Article, write_articles
from tests.commands import attempt, refusal, ringkas
from tests.made import write_lines


@pytest.fixture
def command(tmp_path):
    references = [
        Article("1", "en", summary="heavy rains", keyphrases=("floods",)),
        Article("2", "id", summary="hujan deras", keyphrases=()),
    ]
    predictions = [
        Article("1", "en", summary="heavy rain", keyphrases=("flood",)),
        Article("2", "id", summary="hujan deras", keyphrases=("banjir",)),
    ]
    write_articles(references, tmp_path / "gold.jsonl")
    write_articles(predictions, tmp_path / "ours.jsonl")
    return ["score", str(tmp_path / "ours.jsonl"), "--references", str(tmp_path / "gold.jsonl")]


def test_json_is_one_object_with_notices_kept_out_of_it(command, capsys):
    assert main([*command, "--json"]) == 0
    output = capsys.readouterr()
    scores = json.loads(output.out)
    assert (scores["summary/rouge1"], scores["keyphrases/f1@m"]) == (75, 0)
    assert scores["languages"]["id"]["summary/rouge1"] == 100
    assert "keyphrases:lipkey" in scores["signature"]
    assert "1 of 2 references have no keyphrases" in output.err


def test_flags_choose_the_stemming(command, capsys):
    main([*command, "--json", "--convention", "meng", "--stem-rouge"])
    scores = json.loads(capsys.readouterr().out)
    assert scores["summary/rouge1"] == scores["keyphrases/f1@m"] == 100


def test_the_tables_have_a_row_per_score_and_per_language(command, capsys):
    main(command)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["summary/rouge1", "75.00"] in rows
    assert ["en", "50.00", "0.00", "0.00"] in rows
    assert ["id", "100.00", "-", "-"] in rows


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--convention", "chen"], "Did you mean 'chan'"),
        (["--references", "none.jsonl"], "none.jsonl does not exist"),
        (["--language", "xx"], "Unknown language"),
    ],
)
def test_a_mistake_gets_status_2_and_its_cause(command, capsys, flags, cause):
    assert main([*command, *flags]) == 2
    output = capsys.readouterr()
    assert cause in output.err
    assert not output.out


def test_piped_predictions_are_scored_without_jax_or_tensorflow(command):
    script = (
        "import sys; from ringkas.cli.main import main; status = main(sys.argv[1:]);"
        "sys.exit(status or not {'jax', 'tensorflow', 'seqio', 'torch'}.isdisjoint(sys.modules))"
    )
    with open(command[1], "rb") as predictions:
        result = subprocess.run(
            [sys.executable, "-c", script, "score", "-", *command[2:], "--json"],
            stdin=predictions,
            capture_output=True,
            check=True,
        )
    assert json.loads(result.stdout)["summary/rouge1"] == 75


def lines(tmp_path, predictions, references, field="summary"):
    (tmp_path / "out.txt").write_bytes(predictions.encode())
    (tmp_path / "gold.txt").write_bytes(references.encode())
    files = tmp_path / "out.txt", "--references", tmp_path / "gold.txt"
    return ["score", *files, "--json", f"--lines={field}"]


def test_the_librarys_tokens_drop_accented_letters_with_a_notice(tmp_path):
    gold, ours = "La pluie a fermé les ponts.", "Le pont est ferm"
    command = lines(tmp_path, ours, gold)
    _, output, errors = attempt(*command, "--rouge-tokeniser=rouge-score", "--stem-rouge")
    expected = RougeScorer(["rouge1"], use_stemmer=True).score(gold, ours)["rouge1"].fmeasure
    assert json.loads(output)["summary/rouge1"] == pytest.approx(100 * expected)
    assert "rouge-tok:rouge-score" in output and "letters beyond a-z" in errors


@pytest.mark.large
def test_the_librarys_tokens_give_orangesums_published_score(shared):
    folder = shared / "fixtures" / "orangesum"
    files = folder / "barthez.txt", "--references", folder / "gold.txt"
    flags = "--lines=summary", "--rouge-tokeniser=rouge-score", "--json"
    _, output, errors = attempt("score", *files, *flags)
    assert json.loads(output)["summary/rouge1"] == pytest.approx(31.45, abs=0.005)
    assert "rouge-tok:rouge-score" in output and "letters beyond a-z" in errors


@pytest.mark.parametrize("ending", ["", "\r\n", "\n\n\n"])
def test_lines_pair_by_position_and_a_blank_one_is_an_empty_text(tmp_path, ending):
    command = lines(tmp_path, f"\ufeffa b\r\n\r\nx\u2028y{ending}", "a b\nc\nx y\n", "title")
    assert json.loads(ringkas(*command))["title/rouge1"] == pytest.approx(200 / 3)


def test_lines_of_keyphrases_are_split_and_unequal_files_are_refused(tmp_path):
    command = lines(tmp_path, "rain, road\n", "road; rain\n", "keyphrases")
    assert json.loads(ringkas(*command))["keyphrases/f1@m"] == 100
    assert "out.txt has 1 lines, and" in refusal(*lines(tmp_path, "a\n", "a\nb\n"))


@pytest.mark.parametrize("tokeniser", ["ringkas", "rouge-score"])
def test_rouge_lsum_is_the_librarys_on_a_sentence_a_line(tmp_path, tokeniser):
    gold, ours = "Rain shut the bridge. It opens on Monday.", "On Monday it opens. Rain shut it."
    command = lines(tmp_path, ours, gold)
    scores = json.loads(ringkas(*command, f"--rouge-tokeniser={tokeniser}"))
    split = (text.replace(". ", ".\n") for text in (gold, ours))
    expected = RougeScorer(["rougeLsum"]).score(*split)["rougeLsum"].fmeasure
    assert scores["summary/rougeLsum"] == pytest.approx(100 * expected)
    assert scores["summary/rougeLsum"] > scores["summary/rougeL"]


def test_each_article_of_another_systems_file_may_have_its_own_layout(tmp_path):
    gold = {"language": "en", "summary": "rain fell roads shut", "keyphrases": ["rain", "A4 road"]}
    written = [
        ("<s>rain fell</s><s>roads shut</s>", "1. rain\n2. A4 road"),
        ("<pad> rain fell<n>roads shut</s>", "<pad> rain <sep> A4 road</s>"),
        ("<t> rain fell </t> <t> roads shut </t>", "Keywords: rain, A4 road."),
        ("rain fell<q>roads shut", "rain; A4 road"),
    ]
    records = [{"summary": summary, "keyphrases": tags} for summary, tags in written]
    predictions = write_lines(tmp_path / "out.jsonl", records)
    references = write_lines(tmp_path / "gold.jsonl", [gold] * len(written))
    scores = json.loads(ringkas("score", predictions, "--references", references, "--json"))
    assert scores["summary/rouge2"] == scores["keyphrases/f1@m"] == 100
