"""Lays out the result of `corpus stats` as tables, and as an HTML page with plots."""

from collections.abc import Mapping
from typing import Any

from ringkas.report.page import Figure, Section, render_page
from ringkas.report.table import Table

_Stats = Mapping[str, Any]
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
    "decoded with the wrong encoding": "mojibake",
    "repeated id": "repeated_ids",
    "duplicate": "duplicates",
    "duplicate, of an earlier split": "duplicates_across_splits",
    "near-duplicate": "near_duplicates",
    "near-duplicate, of an earlier split": "near_duplicates_across_splits",
    "body ends with its tag list": "keyphrases/leaked",
    "body opens with its title": "title/leaked",
    "body opens with its summary": "summary/leaked",
    "summary copied from the body, %": "summary/copied",
}
_ABSENT_KINDS = {
    "acronym": "acronym",
    "morphology": "morphology",
    "partial": "partial match or another order",
    "in_title": "found in the title",
    "other": "none of these",
}


def corpus_tables(stats: Mapping[str, Any]) -> dict[str, list[Table]]:
    """Returns the tables by heading, without those of fields that the corpus lacks."""
    whole = stats["all"]
    splits = _with_total(stats["splits"], whole)
    languages = _with_total(stats["languages"], whole)
    tables = {
        "Size": [
            _by_group("By split (LipKey, Table 1)", "split", splits, _SIZE_COLUMNS),
            _by_group("By language (MAKED, Table 2)", "language", languages, _SIZE_COLUMNS),
            _lengths(whole),
        ],
        "Abstractiveness": [_novelty(whole), _presence(whole), _absent_kinds(whole)],
        "Keyphrases": [_phrase_lengths(whole)],
        "Years": [_years(stats["languages"], whole)],
        "Audit": [
            _audit(splits),
            _duplicates(stats["duplicate_examples"]),
            _mojibake(stats["mojibake_examples"]),
        ],
        "Model": [_truncation(stats["model"], languages)] if "model" in stats else [],
    }
    return {heading: [t for t in group if t.rows] for heading, group in tables.items()}


def corpus_page(name: str, stats: Mapping[str, Any]) -> str:
    """Returns the tables and two plots as one HTML page."""
    figures = _plots(stats)
    sections = [
        Section(heading, [*figures.get(heading, ()), *tables])
        for heading, tables in corpus_tables(stats).items()
    ]
    counts = f"Articles: {stats['all']['articles']:,}. Languages: {', '.join(stats['languages'])}."
    return render_page(f"Corpus: {name}", sections, counts)


def _with_total(groups: Mapping[str, _Stats], whole: _Stats) -> dict[str, _Stats]:
    return {**groups, "all": whole} if len(groups) > 1 else dict(groups)


def _format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"


def _grid(caption: str, corner: str, rows: Mapping[str, _Stats], note: str = "") -> Table:
    """Returns a table of `rows`, without the rows and columns that are empty."""
    names = list(next(iter(rows.values()), ()))
    columns = [name for name in names if any(row[name] is not None for row in rows.values())]
    lines = [
        [label, *(_format_number(row[name]) for name in columns)]
        for label, row in rows.items()
        if any(value is not None for value in row.values())
    ]
    return Table([corner, *columns], lines, caption, note)


def _by_group(
    caption: str, corner: str, groups: Mapping[str, _Stats], keys: Mapping[str, str]
) -> Table:
    rows = {name: {c: each.get(key) for c, key in keys.items()} for name, each in groups.items()}
    return _grid(caption, corner, rows)


def _lengths(whole: _Stats) -> Table:
    def row(field: str, unit: str) -> _Stats:
        keys = {"vocabulary": "vocabulary", "words": "words_mean", "± words": "words_std"}
        keys |= {"sentences": f"{unit}_mean", "± sentences": f"{unit}_std"}
        return {column: whole.get(f"{field}/{key}") for column, key in keys.items()}

    rows = {f: row(f, "sentences") for f in _TEXTS} | {"keyphrases": row("keyphrases", "phrases")}
    note = "Means and standard deviations. For keyphrases, sentences are phrases."
    return _grid("Per article (LipKey, Table 2)", "field", rows, note)


def _novelty(whole: _Stats) -> Table:
    rows = {
        field: {f"{n}-grams": whole.get(f"{field}/novel_{n}grams") for n in range(1, 5)}
        for field in ("summary", "title")
    }
    return _grid("N-grams that the body lacks, % (LipKey, Table 3)", "field", rows)


def _presence(whole: _Stats) -> Table:
    levels = {"whole phrases": "in", "single words": "words_in"}
    rows = {
        field: {level: whole.get(f"keyphrases/{key}_{field}") for level, key in levels.items()}
        for field in _TEXTS
    }
    return _grid("Keyphrases present, % (LipKey, Table 7)", "in the", rows)


def _absent_kinds(whole: _Stats) -> Table:
    rows = {name: {"%": whole.get(f"keyphrases/absent_{x}")} for x, name in _ABSENT_KINDS.items()}
    note = (
        "Found by rules, and a keyphrase can be of several kinds. The paper's were labelled by "
        "people, who also found synonyms and related phrases."
    )
    return _grid("Absent keyphrases by kind (LipKey, Table 8)", "kind", rows, note)


def _phrase_lengths(whole: _Stats) -> Table:
    rows = {
        length: {"keyphrases": count, "%": 100 * count / whole["keyphrases/total"]}
        for length, count in whole.get("keyphrases/lengths", {}).items()
    }
    return _grid("Keyphrases by length (LipKey, Table 9)", "words", rows)


def _years(languages: Mapping[str, _Stats], whole: _Stats) -> Table:
    dated = _with_total({code: each for code, each in languages.items() if each["years"]}, whole)
    rows = {
        year: {code: each["years"].get(year, 0) for code, each in dated.items()}
        for year in whole["years"]
    }
    return _grid("Articles per year (MAKED, Figure 1)", "year", rows)


def _audit(splits: Mapping[str, _Stats]) -> Table:
    rows = {
        fault: {split: each.get(key) for split, each in splits.items()}
        for fault, key in _FAULTS.items()
        if len(splits) > 1 or not key.endswith("across_splits")
    }
    leaks = (each[key] for each in splits.values() for key in each if key.endswith("/leaked"))
    cure = "`corpus convert --remove-tag-lists --remove-openings` removes answers from the bodies."
    return _grid("Articles with a fault", "", rows, cure if any(leaks) else "")


def _duplicates(examples: list[_Stats]) -> Table:
    keys = ("split", "id", "original_split", "original_id")
    rows = [
        [*(each[key][:60] for key in keys), "exactly" if each["exact"] else "nearly"]
        for each in examples
    ]
    return Table(["split", "id", "repeats", "id", ""], rows, "The first duplicates", labels=5)


def _mojibake(examples: list[_Stats]) -> Table:
    rows = [[each["split"][:60], each["id"][:60], each["text"]] for each in examples]
    note = "Check --encoding. If that is right, the text was damaged earlier: export it again."
    return Table(["split", "id", "text"], rows, "The first wrongly decoded texts", note, labels=3)


def _truncation(model: _Stats, languages: Mapping[str, _Stats]) -> Table:
    keys = {f"{field} cut": f"{field}/truncated" for field in _FIELDS}
    keys["unknown in article"] = "article/unknown"
    caption = "Truncated at {inputs} and {targets} tokens, and unknown".format(**model["lengths"])
    return _by_group(f"{caption} to {model['name']}, %", "language", languages, keys)


def _plots(stats: Mapping[str, Any]) -> dict[str, list[Figure]]:
    from ringkas.report.plots import bar_plot, heat_map  # Matplotlib loads slowly.

    whole, figures = stats["all"], {}
    if lengths := whole.get("keyphrases/lengths"):
        named = {f"{n} word" + "s" * (n != "1"): count for n, count in lengths.items()}
        figures["Keyphrases"] = [bar_plot("Keyphrases by length", named, "keyphrases")]
    if whole["years"]:
        shares = {
            code: {year: 100 * count / sum(years.values()) for year, count in years.items()}
            for code, each in stats["languages"].items()
            if (years := each["years"])
        }
        caption = "Share of each language's dated articles, %"
        figures["Years"] = [heat_map(caption, shares, columns=list(whole["years"]), digits=0)]
    return figures
