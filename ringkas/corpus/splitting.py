"""`corpus split`: writes articles from any format as a corpus folder."""

import collections
import datetime
import hashlib
import logging
from collections.abc import Mapping, Sequence

from etils import epath

from ringkas.corpus.article import Fields
from ringkas.corpus.converting import Inputs, read_and_report
from ringkas.corpus.dates import calendar_days
from ringkas.corpus.duplicates import DuplicateGroups
from ringkas.corpus.folder import Corpus, open_corpus
from ringkas.corpus.formats import WRITERS
from ringkas.corpus.leaks import without_tag_list, without_tag_lists
from ringkas.corpus.options import checked_options
from ringkas.corpus.reading import Reader
from ringkas.corpus.sources import SPLITS, split_sources
from ringkas.corpus.spool import spooled
from ringkas.corpus.writing import write_articles
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.files import are_copies, atomic_folder

_Members = Mapping[bytes, Sequence[str]]  # For each group, its articles' languages.
_Assignment = dict[bytes, str]  # For each group, its split.
_Days = dict[bytes, datetime.date]
_logger = logging.getLogger(__name__)


def split_corpus(
    inputs: Inputs,
    output: epath.PathLike,
    *,
    ratios: Sequence[float] | None = None,
    seed: int = 0,
    keep: epath.PathLike | None = None,
    near_duplicates: bool = True,
    keep_leaks: bool = False,
    by_date: bool = False,
    dev_from: datetime.date | None = None,
    test_from: datetime.date | None = None,
    date_order: str | None = None,
    format: str = "jsonl",
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keyphrase_separator: str | None = None,
    fields: Fields | None = None,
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
    folder = epath.Path(output)
    suffix = _checked_suffix(folder, format)
    options = checked_options(language, columns, encoding, keyphrase_separator, fields)
    earlier = open_corpus(keep, language="en") if keep else None  # Its languages do not matter.

    given = read_and_report(inputs, Reader(options))
    groups = DuplicateGroups(near_duplicates)
    own_keys, languages, dates = [], [], []
    with spooled(given if keep_leaks else without_tag_lists(given)) as articles:
        for article in articles:
            own_keys.append(groups.add(article))
            languages.append(article.language)
            if by_date:
                dates.append((article.id, article.date or "", article.language))
        if not own_keys:
            raise UserError("There are no articles to split. Check the input.")
        earlier_keys = _add_earlier(earlier, groups, keep_leaks) if earlier else {}
        groups.join_similar()
        owners = [groups.group_of(key) for key in own_keys]
        members = collections.defaultdict(list)
        for group, code in zip(owners, languages, strict=True):
            members[group].append(code)

        if by_date:
            days = _first_days(owners, calendar_days(dates, date_order))
            assigned = (
                _by_first_days(starts, days) if starts else _by_recency(members, shares, days)
            )
        else:
            assigned = _by_ratio(members, shares, seed, _earlier_assignment(earlier_keys, groups))

        counts = {code: dict.fromkeys(SPLITS, 0) for code in sorted(set(languages))}
        places: dict[str, list[int]] = collections.defaultdict(list)
        for index, (group, code) in enumerate(zip(owners, languages, strict=True)):
            split = assigned.get(group, "train")  # Dates leave out the undated and the early.
            counts[code][split] += 1
            places[split].append(index)
        with atomic_folder(folder) as staged:
            for split, indices in places.items():
                chosen = (articles[index] for index in indices)
                write_articles(chosen, staged / f"{split}{suffix}", bodies=True)
            # The same command may have been here before, and been killed.
            if not are_copies(_split_files(folder), staged):
                raise _holds_a_split(folder)
    if repeats := len(owners) - len(members):
        notice = "Articles kept with a duplicate, a near-duplicate or an original of theirs: %d."
        _logger.info(notice, repeats)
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


def _checked_suffix(folder: epath.Path, format: str) -> str:
    if (suffix := f".{format.lower()}") not in WRITERS:
        raise unknown_name("format", format, (each[1:] for each in WRITERS))
    if folder.exists() and not folder.is_dir():
        raise UserError(f"The output {folder} is a file. Name a folder.")
    if {file.name for file in _split_files(folder)} - {split + suffix for split in SPLITS}:
        raise _holds_a_split(folder)
    return suffix


def _split_files(folder: epath.Path) -> list[epath.Path]:
    splits = split_sources(folder) if folder.exists() else {}
    return [file for files in splits.values() for file in files]


def _holds_a_split(folder: epath.Path) -> UserError:
    return UserError(
        f"{folder} already holds a split, which stays as it is. Name a new folder; with "
        f"--keep {folder}, its articles keep their sides there."
    )


def _add_earlier(earlier: Corpus, groups: DuplicateGroups, keep_leaks: bool) -> dict[bytes, str]:
    """Groups an earlier corpus's articles with the new ones, and returns each one's split."""
    splits: dict[bytes, str] = {}
    for split in earlier.splits:
        for article in earlier.read_verbatim(split):
            key = groups.add(article if keep_leaks else without_tag_list(article))
            splits.setdefault(key, split)
    return splits


def _earlier_assignment(splits: Mapping[bytes, str], groups: DuplicateGroups) -> _Assignment:
    """Returns each group's earlier split. Train wins, so nothing trained on is later tested."""
    kept: _Assignment = {}
    moved = 0
    for key, split in splits.items():
        moved += kept.setdefault(groups.group_of(key), split) != split
    if moved:
        _logger.warning("Articles of --keep that follow a copy into an earlier split: %d.", moved)
    return kept


def _first_days(owners: Sequence[bytes], days: Sequence[datetime.date | None]) -> _Days:
    """Returns each group's earliest day, so that a reprint of an old article is not new."""
    first: _Days = {}
    for group, day in zip(owners, days, strict=True):
        if day:
            first[group] = min(day, first.get(group, day))
    if not first:
        raise UserError("No article has a date. Name its column with --column date=NAME.")
    if undated := sum(group not in first for group in owners):
        _logger.warning("Articles without a date, which go to train: %d.", undated)
    return first


def _by_ratio(
    members: _Members, ratios: Sequence[float], seed: int, kept: _Assignment
) -> _Assignment:
    """Fills each language's test and dev quotas in a seeded order. `kept` groups do not move."""
    quota = _quotas(members, ratios)
    assigned = {}

    def priority(group: bytes) -> tuple[bool, bytes]:
        return group not in kept, hashlib.sha256(b"%d " % seed + group).digest()

    for group in sorted(members, key=priority):
        needs = collections.Counter(members[group])
        fitting = (s for s in ("test", "dev") if all(quota[s][k] >= n for k, n in needs.items()))
        assigned[group] = kept.get(group) or next(fitting, _overflow(ratios))
        quota[assigned[group]].subtract(needs)
    return assigned


def _by_recency(members: _Members, ratios: Sequence[float], days: _Days) -> _Assignment:
    """Fills each language's test quota with its newest groups, and dev with the next newest."""
    quota = _quotas(members, ratios)
    assigned = {}
    for group in sorted(days, key=lambda group: (days[group], group), reverse=True):
        unfilled = (s for s in ("test", "dev") if all(quota[s][k] > 0 for k in members[group]))
        assigned[group] = next(unfilled, _overflow(ratios))
        quota[assigned[group]].subtract(members[group])
    return assigned


def _by_first_days(starts: Mapping[str, datetime.date], days: _Days) -> _Assignment:
    """Puts each group in the last split that has begun by its day. `starts` is in their order."""
    return {group: split for split in starts for group in days if days[group] >= starts[split]}


def _quotas(members: _Members, ratios: Sequence[float]) -> dict[str, collections.Counter[str]]:
    """Returns each split's number of articles in each language."""
    sizes = collections.Counter(language for each in members.values() for language in each)
    quotas = {}
    for split, ratio in zip(SPLITS, ratios, strict=True):
        rounded = {code: int(size * ratio / sum(ratios) + 0.5) for code, size in sizes.items()}
        quotas[split] = collections.Counter(rounded)
    return quotas


def _overflow(ratios: Sequence[float]) -> str:
    """Returns the split for what fits in neither test nor dev."""
    return "train" if ratios[0] else SPLITS[ratios.index(max(ratios))]
