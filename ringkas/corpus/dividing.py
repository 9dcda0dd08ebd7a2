"""From articles in any format to a corpus folder."""

import collections
import datetime
import logging
from collections.abc import Mapping, Sequence

from etils import epath

from ringkas.corpus import sides
from ringkas.corpus.converting import Inputs, read_with_account
from ringkas.corpus.dates import calendar_days
from ringkas.corpus.duplicates import Groups, marks
from ringkas.corpus.folder import Corpus, open_corpus
from ringkas.corpus.formats import WRITERS
from ringkas.corpus.layout import SPLITS, split_sources
from ringkas.corpus.options import checked_options
from ringkas.corpus.spool import spooled
from ringkas.corpus.writing import write_articles
from ringkas.errors import UserError, require_number, unknown_name

_logger = logging.getLogger(__name__)


def split_corpus(
    inputs: Inputs,
    output: epath.PathLike,
    *,
    ratios: Sequence[float] | None = None,
    seed: int = 0,
    keep: epath.PathLike | None = None,
    near_duplicates: bool = False,
    by_date: bool = False,
    dev_from: datetime.date | None = None,
    test_from: datetime.date | None = None,
    date_order: str | None = None,
    format: str = "jsonl",
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keyphrase_separator: str | None = None,
) -> dict[str, dict[str, int]]:
    """Writes train, dev and test files, and returns each language's numbers of articles in them."""
    starts = {split: day for split, day in (("dev", dev_from), ("test", test_from)) if day}
    by_date = by_date or bool(starts)
    shares = _checked_ratios(ratios, starts)
    require_number("The seed", seed, int, least=0)
    if by_date and (keep or seed):
        raise UserError("The dates decide a split by date. Leave out --keep and --seed.")
    if date_order and not by_date:
        raise UserError("--date-order is for a split by date. Add --by-date.")
    folder, suffix = _checked_output(epath.Path(output), format)
    options = checked_options(
        language=language,
        columns=columns,
        encoding=encoding,
        keyphrase_separator=keyphrase_separator,
    )
    earlier = open_corpus(keep, language="en") if keep else None  # Its languages do not matter.

    groups, own_marks, languages, dates = Groups(), [], [], []
    with spooled(read_with_account(inputs, options, {})) as articles:
        for article in articles:
            own_marks.append(groups.join(marks(article)))
            languages.append(article.language)
            dates += [(article.id, article.date or "", article.language)] if by_date else []
        if not own_marks:
            raise UserError("There are no articles to split. Check the input.")
        if near_duplicates:
            groups.join_similar(articles, own_marks)
        owners = [groups.group_of(mark) for mark in own_marks]
        members = collections.defaultdict(list)
        for group, code in zip(owners, languages, strict=True):
            members[group].append(code)

        if by_date:
            days = _first_days(owners, calendar_days(dates, date_order))
            if starts:
                side_of = sides.by_first_days(members, starts, days)
            else:
                side_of = sides.by_recency(members, shares, days)
        else:
            kept = _earlier_sides(earlier, groups) if earlier else {}
            side_of = sides.by_ratio(members, shares, seed, kept)

        counts = {code: dict.fromkeys(SPLITS, 0) for code in sorted(set(languages))}
        places: dict[str, list[int]] = collections.defaultdict(list)
        for index, (group, code) in enumerate(zip(owners, languages, strict=True)):
            counts[code][side_of[group]] += 1
            places[side_of[group]].append(index)
        try:
            for split, indices in places.items():
                write_articles(
                    (articles[i] for i in indices), folder / f"{split}{suffix}", bodies=True
                )
        except BaseException:  # Part of a corpus would pass for a whole one.
            for split in places:
                (folder / f"{split}{suffix}").unlink(missing_ok=True)
            raise
    if repeats := len(owners) - len(members):
        _logger.info("Articles kept with a duplicate or an original of theirs: %d.", repeats)
    for split, share in zip(SPLITS, shares, strict=True):
        if split not in places and (split in ("train", *starts) if starts else share):
            _logger.warning("No article fell into %s, so it has no file.", split)
    return counts


def _checked_ratios(
    ratios: Sequence[float] | None, starts: Mapping[str, datetime.date]
) -> Sequence[float]:
    if ratios is not None and starts:
        raise UserError("Give either --ratios, or --dev-from and --test-from.")
    if len(starts) == 2 and starts["dev"] >= starts["test"]:
        raise UserError("--dev-from must be an earlier day than --test-from.")
    ratios = (80, 10, 10) if ratios is None else ratios
    for ratio in ratios:
        require_number("Each ratio", ratio, float, least=0, most=1e12)
    if len(ratios) != 3 or not any(ratios):
        raise UserError("--ratios takes the shares of train, dev and test, such as 80,10,10.")
    return ratios


def _checked_output(folder: epath.Path, format: str) -> tuple[epath.Path, str]:
    if (suffix := f".{format.lower()}") not in WRITERS:
        raise unknown_name("format", format, (each[1:] for each in WRITERS))
    if folder.exists() and not folder.is_dir():
        raise UserError(f"The output {folder} is a file. Name a folder.")
    if folder.exists() and split_sources(folder):
        raise UserError(
            f"{folder} already holds a split, which stays as it is. Name a new folder; with "
            f"--keep {folder}, its articles keep their sides there."
        )
    return folder, suffix


def _earlier_sides(earlier: Corpus, groups: Groups) -> sides.Sides:
    """Train comes first, so what a model may have learned is never tested."""
    kept: sides.Sides = {}
    for split in earlier.splits:
        for article in earlier.read(split):
            for mark in marks(article):
                kept.setdefault(groups.group_of(mark), split)
    return kept


def _first_days(
    owners: Sequence[bytes], days: Sequence[datetime.date | None]
) -> dict[bytes, datetime.date]:
    """A group goes by its oldest article, so that no reprint of an old one counts as new."""
    first: dict[bytes, datetime.date] = {}
    for group, day in zip(owners, days, strict=True):
        if day:
            first[group] = min(day, first.get(group, day))
    if not first:
        raise UserError("No article has a date. Name its column with --column date=NAME.")
    if undated := sum(group not in first for group in owners):
        _logger.warning("Articles without a date, which go to train: %d.", undated)
    return first
