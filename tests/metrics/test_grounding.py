import json

import pytest

from ringkas.corpus import Article
from ringkas.metrics.grounding import Support
from tests.commands import ringkas
from tests.made import write_lines


@pytest.mark.parametrize(
    ("language", "body", "text", "expected"),
    [
        ("en", "The mayor met Ann Lee.", "Mayor meets Ann Lee and Bo Yarwick", ["Bo Yarwick"]),
        ("en", "It rained.", "Flooding shuts the bridge. Zorbia waits", ["Zorbia"]),
        ("en", "It rained in Oslo.", "Heavy Storms Reach Oslo And Zorbia", ["Zorbia"]),
        ("en", "Oslo's mayor told us.", "The US mayor of Oslo told NATO", ["NATO"]),
        ("en", "It cost 1,500 or 2.50.", "It cost 1500, 2.5, 25 or 15", ["25", "15"]),
        ("fr", "Les États ont 12 000 cas.", "Les Etats ont 12.000 cas en 2018", ["2018"]),
        ("fr", "La grippe frappe.", "Coronavirus : l'Italie compte", ["Coronavirus", "Italie"]),
        ("fr", "En 2018 300 cas.", "Pourquoi 300 cas en 2018 ?", []),
        ("id", "Hujan di Bogor.", "Banjir Melanda Bogor dan Cibinong", ["Cibinong"]),
        ("ru", "Встреча с Сергеем в Москве.", "Вчера Сергей покинул Москву и Казань", ["Казань"]),
        ("hi", "इसमें २५ लोग थे।", "मोदी ने 25 या 30 लोग देखे", ["30"]),
        ("zh", "共有3人。", "特朗普会见3人和45人", ["45"]),
        ("en", "COVID-19 spreads.", "Covid-19 and H5N1 spread", ["H5N1"]),
        ("en", "", "", []),
    ],
)
def test_it_finds_the_names_and_numbers_that_the_article_lacks(language, body, text, expected):
    assert Support(Article("1", language, body)).unsupported(text) == expected


def test_score_reports_the_share_for_predictions_and_references(tmp_path):
    article = {"language": "en", "article": "Rain shut 2 roads in Oslo."}
    gold = ["Rain in Norway", "Rain in Oslo", "Roads shut", "Rain"]
    written = ["3 roads shut", "Rain in Bergen", "2 roads in Oslo", "Rain"]
    files = [
        write_lines(tmp_path / name, [more | {"title": title} for title in titles])
        for name, more, titles in (("a.jsonl", {}, written), ("b.jsonl", article, gold))
    ]
    command = "score", files[0], "--references", files[1]
    shares = json.loads(ringkas(*command, "--json"))["unsupported"]
    assert shares == {"title": {"predictions": 50, "references": 25}}
    assert "unsupported name or number" in ringkas(*command)
