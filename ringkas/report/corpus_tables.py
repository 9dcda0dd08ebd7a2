"""A corpus's statistics as tables, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

from ringkas.report.table import Table

_Figures = Mapping[str, Any]
_TEXTS = ("article", "summary", "title")
_FIELDS = (*_TEXTS, "keyphrases")
_SIZE_COLUMNS = {
    "articles": "articles",
    "words": "article/words_mean",
    "sentences": "article/sentences_mean",
    "keyphrases": "keyphrases/total",
    "per article": "keyphrases/phrases_mean",
    "words each": "keyphrases/words_per_phrase",
    "absent %": "keyphrases/absent",
    "absent words %": "keyphrases/words_absent",
}
_FAULTS = {f"empty {field}": f"{field}/empty" for field in _FIELDS} | {
    "no readable date": "undated",
    "repeated id": "repeated_ids",
    "duplicate": "duplicates",
    "duplicate, of an earlier split": "duplicates_across_splits",
    "near-duplicate": "near_duplicates",
    "near-duplicate, of an earlier split": "near_duplicates_across_splits",
    "summary copied from the body, %": "summary/copied",
}


def corpus_tables(stats: Mapping[str, Any]) -> dict[str, list[Table]]:
    """By heading. A table of fields that the corpus lacks is left out."""
    whole = stats["all"]
    splits, languages = (_with_total(stats[by], whole) for by in ("splits", "languages"))
    tables = {
        "Size": [
            _across("By split (LipKey, Table 1)", "split", splits, _SIZE_COLUMNS),
            _across("By language (MAKED, Table 2)", "language", languages, _SIZE_COLUMNS),
            _lengths(whole),
        ],
        "Abstractiveness": [_novelty(whole), _presence(whole)],
        "Keyphrases": [_phrase_lengths(whole)],
        "Years": [_years(stats["languages"], whole)],
        "Audit": [_audit(splits), _examples(stats["duplicate_examples"])],
        "Model": [_losses(stats["model"], languages)] if "model" in stats else [],
    }
    return {heading: [t for t in group if t.rows] for heading, group in tables.items()}


def _with_total(groups: Mapping[str, _Figures], whole: _Figures) -> dict[str, _Figures]:
    return {**groups, "all": whole} if len(groups) > 1 else dict(groups)


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"


def _grid(caption: str, corner: str, rows: Mapping[str, _Figures], note: str = "") -> Table:
    """Without the rows and columns that hold nothing."""
    names = list(next(iter(rows.values()), ()))
    columns = [name for name in names if any(row[name] is not None for row in rows.values())]
    lines = [
        [label, *(_shown(row[name]) for name in columns)]
        for label, row in rows.items()
        if any(value is not None for value in row.values())
    ]
    return Table([corner, *columns], lines, caption, note)


def _across(
    caption: str, corner: str, groups: Mapping[str, _Figures], keys: Mapping[str, str]
) -> Table:
    rows = {name: {c: each.get(key) for c, key in keys.items()} for name, each in groups.items()}
    return _grid(caption, corner, rows)


def _lengths(whole: _Figures) -> Table:
    def row(field: str, unit: str) -> _Figures:
        keys = {"vocabulary": "vocabulary", "words": "words_mean", "± words": "words_std"}
        keys |= {"sentences": f"{unit}_mean", "± sentences": f"{unit}_std"}
        return {column: whole.get(f"{field}/{key}") for column, key in keys.items()}

    rows = {f: row(f, "sentences") for f in _TEXTS} | {"keyphrases": row("keyphrases", "phrases")}
    note = "Means and standard deviations. For keyphrases, sentences are phrases."
    return _grid("Per article (LipKey, Table 2)", "field", rows, note)


def _novelty(whole: _Figures) -> Table:
    rows = {
        field: {f"{n}-grams": whole.get(f"{field}/novel_{n}grams") for n in range(1, 5)}
        for field in ("summary", "title")
    }
    return _grid("N-grams that the body lacks, % (LipKey, Table 3)", "field", rows)


def _presence(whole: _Figures) -> Table:
    levels = {"whole phrases": "in", "single words": "words_in"}
    rows = {
        field: {level: whole.get(f"keyphrases/{key}_{field}") for level, key in levels.items()}
        for field in _TEXTS
    }
    return _grid("Keyphrases present, % (LipKey, Table 7)", "in the", rows)


def _phrase_lengths(whole: _Figures) -> Table:
    rows = {
        length: {"keyphrases": count, "%": 100 * count / whole["keyphrases/total"]}
        for length, count in whole.get("keyphrases/lengths", {}).items()
    }
    return _grid("Keyphrases by length (LipKey, Table 9)", "words", rows)


def _years(languages: Mapping[str, _Figures], whole: _Figures) -> Table:
    dated = _with_total({code: each for code, each in languages.items() if each["years"]}, whole)
    rows = {
        year: {code: each["years"].get(year, 0) for code, each in dated.items()}
        for year in whole["years"]
    }
    return _grid("Articles per year (MAKED, Figure 1)", "year", rows)


def _audit(splits: Mapping[str, _Figures]) -> Table:
    rows = {
        fault: {split: each.get(key) for split, each in splits.items()}
        for fault, key in _FAULTS.items()
        if len(splits) > 1 or not key.endswith("across_splits")
    }
    return _grid("Articles with a fault", "", rows)


def _examples(examples: list[_Figures]) -> Table:
    keys = ("split", "id", "original_split", "original_id")
    rows = [
        [*(each[key][:60] for key in keys), "exactly" if each["exact"] else "nearly"]
        for each in examples
    ]
    return Table(["split", "id", "repeats", "id", ""], rows, "The first duplicates", labels=5)


def _losses(model: _Figures, languages: Mapping[str, _Figures]) -> Table:
    keys = {f"{field} cut": f"{field}/truncated" for field in _FIELDS}
    keys["unknown in article"] = "article/unknown"
    caption = "Truncated at {inputs} and {targets} tokens, and unknown".format(**model["lengths"])
    return _across(f"{caption} to {model['name']}, %", "language", languages, keys)
