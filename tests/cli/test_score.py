import json
import subprocess
import sys

import pytest

from ringkas.cli.main import main
from ringkas.corpus import Article, write_articles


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
