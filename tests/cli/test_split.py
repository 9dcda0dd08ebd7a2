import datetime
import random
from collections import Counter

import pytest

from ringkas.cli.main import main
from ringkas.corpus import open_corpus, split_corpus
from ringkas.corpus.dates import calendar_days
from ringkas.errors import UserError
from tests.commands import refusal, ringkas
from tests.made import write_lines


def news(count, language="id"):
    return [
        {"id": f"{language}{n}", "language": language, "text": f"{language} {n}"}
        for n in range(count)
    ]


@pytest.fixture
def split(tmp_path):
    def split(records, *flags, name=None):
        folder = tmp_path / (name or str(len(list(tmp_path.iterdir()))))
        path = write_lines(tmp_path / "in.jsonl", records)
        ringkas("corpus", "split", path, "--output", folder, *flags)
        corpus = open_corpus(folder)
        sides = {article.id: side for side in corpus.splits for article in corpus.read(side)}
        assert len(sides) == len(records)
        return sides

    return split


def test_each_language_gets_the_ratios_whatever_the_order_or_the_others(split):
    records = news(100) + news(10, "en")
    sides = split(records, "--ratios=70,10,20", "--format=csv")
    assert Counter((key[:2], side) for key, side in sides.items()) == {
        ("id", "train"): 70,
        ("id", "dev"): 10,
        ("id", "test"): 20,
        ("en", "train"): 7,
        ("en", "dev"): 1,
        ("en", "test"): 2,
    }
    assert split(records[99::-1], "--ratios=.7,.1,.2").items() <= sides.items()
    assert split(records, "--ratios=70,10,20", "--seed=1") != sides


def test_an_earlier_split_is_kept_as_the_archive_grows(split, tmp_path):
    before = split(news(100), name="old")
    after = split(news(300), "--keep", tmp_path / "old", "--seed=1")
    assert after.items() >= before.items()
    assert Counter(after.values()) == {"train": 240, "dev": 30, "test": 30}


def test_copies_and_translations_stay_together(split):
    records = []
    for n in range(40):
        address = f"https://bbc.com/news/{n}"
        records += [
            {"id": f"a{n}", "language": "en", "text": f"Story {n}", "url": address},
            {"id": f"b{n}", "language": "en", "text": f"London - STORY  {n}!", "url": "-"},
            {"id": f"c{n}", "language": "en", "text": f"Update {n}", "url": f"{address}#top"},
            {"id": f"d{n}", "language": "ja", "text": f"訳 {n}", "english_url": address},
        ]
    sides = split(records)
    assert all(len({sides[f"{kind}{n}"] for kind in "abcd"}) == 1 for n in range(40))
    assert Counter(sides.values()) == {"train": 128, "dev": 16, "test": 16}


def wire_copies():
    """Twenty stories, each as `a` and, with three words of a hundred changed, as `b`."""
    draw, records = random.Random(0), []
    for n in range(20):
        text = " x{0} ".join(
            " ".join(f"w{draw.randrange(10**6)}" for _ in range(25)) for _ in range(4)
        )
        records += [{"id": f"{k}{n}", "language": "en", "text": text.format(k)} for k in "ab"]
    return records


def parted(sides):
    return sum(sides[f"a{n}"] != sides[f"b{n}"] for n in range(20))


def test_near_duplicates_stay_together_unless_told_otherwise(split):
    assert parted(split(wire_copies())) == parted(split(wire_copies(), "--near-duplicates")) == 0
    assert parted(split(wire_copies(), "--no-near-duplicates")) > 0


def test_near_duplicates_are_found_in_a_script_without_spaces(split):
    draw, records = random.Random(0), []
    for n in range(20):
        text = "".join(chr(0x4E00 + draw.randrange(2000)) for _ in range(200))
        records += [{"id": f"{k}{n}", "language": "zh", "text": text + k} for k in "ab"]
    assert parted(split(records)) == 0


def test_a_near_duplicate_of_a_kept_article_takes_its_side_without_it(split, tmp_path):
    before = split(wire_copies()[::2], name="old")
    after = split(wire_copies()[1::2], "--keep", tmp_path / "old", "--seed=1")
    assert parted(before | after) == 0


@pytest.mark.parametrize(("keep_leaks", "body"), [(False, "Wet."), (True, "Wet.\nTags: rain")])
def test_a_closing_tag_list_is_not_written(tmp_path, caplog, keep_leaks, body):
    record = {"language": "en", "text": "Wet.\nTags: rain", "tags": ["rain"]}
    path = write_lines(tmp_path / "in.jsonl", [record])
    split_corpus(path, tmp_path / "out", keep_leaks=keep_leaks)
    assert [x.article for x in open_corpus(tmp_path / "out").read_verbatim("all")] == [body]
    assert ("tag list, which is left out: 1." in caplog.text) != keep_leaks


def test_by_date_the_newest_are_tested_and_a_reprint_goes_by_its_original(split):
    records = [r | {"date": f"{n + 11}/01/2024"} for n, r in enumerate(news(8))]
    records += [records[0] | {"id": "reprint", "date": "01/02/2024"}, news(1, "en")[0]]
    expected = dict.fromkeys((r["id"] for r in records), "train") | {"id6": "dev", "id7": "test"}
    assert split(records, "--by-date") == expected
    assert split(records, "--dev-from=2024-01-17", "--test-from=2024-01-18") == expected


@pytest.mark.parametrize(
    "date",
    [
        *(
            "2019-11-07T23-56-23Z",
            "2019/11/7",
            "2019年11月7日",
            "20191107",
            "43776",
            "1573128000000",
        ),
        *("07.11.19 10:00", "7 November 2019", "Nov 7, 2019", "Minggu, 07 Nop 2019 01:56 WIB"),
    ],
)
def test_a_day_may_be_spelt_in_many_ways(date):
    assert calendar_days([("1", date, "id")], "day-first") == [datetime.date(2019, 11, 7)]


def test_day_and_month_are_told_apart_by_the_whole_file_or_not_at_all():
    def first_month(*dates, order=None):
        return calendar_days([("1", date, "id") for date in dates], order)[0].month

    assert (first_month("1/2/2024", "13/2/2024"), first_month("1/2/2024", "2/13/2024")) == (2, 1)
    assert (first_month("1/2/2024", order="month-first"), first_month("3 Agustus 2024")) == (1, 8)
    for dates in (["1/2/2024"], ["13/2/2024", "2/13/2024"]):
        with pytest.raises(UserError, match="--date-order"):
            first_month(*dates)
    for date in ("kemarin", "2024", "2024-02-30"):
        with pytest.raises(UserError, match="cannot be read"):
            first_month(date)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--ratios=80,20"], "train, dev and test"),
        (["--ratios=nan,1,1"], "Each ratio"),
        (["--by-date"], "--column date="),
        (["--dev-from=2024-02-01", "--test-from=2024-01-01"], "earlier day"),
        (["--ratios=8,1,1", "--test-from=2024-01-01"], "either"),
        (["--format=xlsx"], "Unknown format"),
    ],
)
def test_a_mistake_writes_nothing(tmp_path, flags, cause):
    path = write_lines(tmp_path / "in.jsonl", news(3))
    assert cause in refusal("corpus", "split", path, "--output", tmp_path / "out", *flags)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("flag", ["--ratios=most", "--dev-from=January"])
def test_a_malformed_flag_gets_an_example(capsys, flag):
    with pytest.raises(SystemExit):
        main(["corpus", "split", "in.jsonl", "--output=out", flag])
    assert " like " in capsys.readouterr().err


def test_a_split_that_was_killed_while_its_files_moved_is_read_whole(tmp_path):
    write_lines(tmp_path / "dev.jsonl", news(1))
    write_lines(tmp_path / ".files.0123abcd.whole/train.jsonl", news(2))
    assert open_corpus(tmp_path).splits == ("train", "dev")


def test_a_split_is_never_overwritten(tmp_path):
    path = write_lines(tmp_path / "in.jsonl", news(10))
    assert split_corpus(path, tmp_path) == {"id": {"train": 8, "dev": 1, "test": 1}}
    with pytest.raises(UserError, match="already holds a split"):
        split_corpus(path, tmp_path, seed=1)
