import datetime

import numpy as np
import pytest

from ringkas.extract.tagger import fitting
from ringkas.extract.tagger.time_order import Stamp, latest_year, oldest_first

COUNT = 1000
FORWARDS, BACKWARDS = list(range(COUNT)), list(range(COUNT))[::-1]
DAYS = [datetime.date(2020, 1, 1) + datetime.timedelta(n // 2) for n in FORWARDS]


def stamps(ids=None, dates=None, years=None):
    """Each 50 articles have a tag of their own. The ids are row numbers by default."""
    ids = ids or range(1, len(dates or FORWARDS) + 1)
    return [
        Stamp(n, str(name), "en", dates and dates[n], n, [f"tag {n // 50}"], years and years[n])
        for n, name in enumerate(ids)
    ]


def order(**given):
    ordered, evidence = oldest_first(stamps(**given))
    return [stamp.number for stamp in ordered], evidence


def test_time_comes_from_dates_or_else_numbers_or_else_the_file():
    dates = ["1 May 2020", "2020-05-03", "2020-05-02"]
    assert order(ids=[10, 9, 8], dates=dates) == ([0, 2, 1], "dates")
    assert order(ids=[10, 9, 8]) == ([2, 1, 0], "numbers")
    assert order(ids=[10, 9, 8], dates=["2020-05-03"] * 3) == ([2, 1, 0], "numbers")
    assert order(ids="cba") == order(ids=[1, 2, 3]) == ([0, 1, 2], None)


@pytest.mark.parametrize("stray", ["0000-00-00 00:00:00", "9999-12-31", "02/13/2020", "soon"])
def test_one_bad_date_is_named_and_the_others_are_used(stray, caplog):
    dates = [f"{day:%d/%m/%Y}" for day in DAYS[::-1]]
    dates[7] = stray
    assert order(dates=dates) == ([7, *(n for n in BACKWARDS if n != 7)], "dates")
    assert f"1, such as '{stray}' of '8'" in caplog.text


def test_one_ambiguous_date_is_not_guessed():
    assert order(dates=["2020-05-03", "2020-01-01", "05/02/2020"])[0] == [2, 1, 0]


def test_one_id_that_is_no_number_leaves_the_order_of_the_others():
    assert order(ids=[*range(9000, 9000 - COUNT + 1, -1), "draft"]) == (BACKWARDS, "numbers")


def test_the_years_that_undated_articles_name_show_which_way_time_runs():
    assert latest_year("From 1999 to 2021, item 12030 cost 20500.") == 2021
    years = [2018 + n // 400 if n % 3 else 1990 + n % 7 for n in FORWARDS]
    assert order(years=years) == (FORWARDS, "mentions of years")
    assert order(years=years[::-1]) == (BACKWARDS, "mentions of years")
    assert order(years=[2018 + n % 3 for n in FORWARDS]) == (FORWARDS, None)


def test_without_a_direction_no_end_is_taken_for_the_newest():
    _, folds, in_time = fitting._grouped(stamps(), by_time=None)
    assert not in_time
    np.testing.assert_array_equal(folds, np.repeat(range(5), 200))
    assert fitting._grouped(stamps(), by_time=True)[2]
