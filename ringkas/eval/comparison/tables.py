"""Lays results out as tables, for the terminal, Markdown, LaTeX and HTML alike."""

import re
import shutil
from collections.abc import Mapping, Sequence
from statistics import stdev
from typing import Any

from ringkas.eval.comparison.results import FEATURES, Paper, Results, corpus_means
from ringkas.metrics.grounding import UNSUPPORTED_CAPTION
from ringkas.metrics.lengths import LENGTHS_CAPTION
from ringkas.metrics.scoring import scored_field
from ringkas.metrics.significance import LEVEL, Estimate
from ringkas.report import Cell, Table

_FEW_ARTICLES = 30
_MISSING = Cell("-")
_Figures = Mapping[str, Mapping[str, float]]  # By field, then `predictions` and `references`.


def terminal_tables(*parts: Results) -> str:
    """Returns what `compare` and `experiment` print, given each corpus's results."""
    tables = score_tables(parts)
    for results in parts:
        tables += [*language_tables(results), *correlation_tables(results)]
    width = shutil.get_terminal_size((120, 0)).columns
    return "\n\n".join([*(x.terminal(width) for x in tables), f"signature: {parts[0].signature}"])


def score_tables(parts: Sequence[Results]) -> list[Table]:
    """Returns tables of the scores, differences from the baselines, lengths, grids and failures."""
    each_corpus = (table for results in parts for table in _corpus_tables(results))
    return [*_across_corpora(parts), *each_corpus, *_row_tables(parts[0])]


def _across_corpora(parts: Sequence[Results]) -> list[Table]:
    """Returns a table for each score that several corpora have, with a column for each."""
    tables, means = [], corpus_means(parts)
    for key in dict.fromkeys(key for results in parts for key in results.shown):
        columns = {
            results.corpus + ", held out" * results.is_held_out: rows
            for results in parts
            if (rows := {row.name: row for row in results.overall if key in row.scores})
        }
        if len(columns) < 2:
            continue
        lines = []
        for name in dict.fromkeys(name for rows in columns.values() for name in rows):
            mean = Cell(f"{means[name][key]:.1f}") if key in means.get(name, ()) else _MISSING
            lines.append([Cell(name), *(_score(x.get(name), key) for x in columns.values()), mean])
        note = "The mean gives each corpus that is not held out the same weight."
        tables.append(Table(["System", *columns, "Mean"], lines, f"{key} by corpus", note))
    return tables


def _corpus_tables(results: Results) -> list[Table]:
    rows, keys, tables = results.overall, results.shown, []
    if rows:
        lines = [[Cell(row.name), *(_score(row, key) for key in keys)] for row in rows]
        caption = f"{results.title}: scores on {max(row.articles for row in rows):,} articles"
        note = _note(rows) + _source_note(results)
        tables.append(Table(["System", *_headings(keys)], lines, results.captioned(caption), note))
    if tested := [row for row in rows if row.differences.keys() & keys]:
        lines = [
            [Cell(r.name), Cell(str(r.baseline)), *(_difference(r, key) for key in keys)]
            for r in tested
        ]
        note = (
            "With 95% intervals, which are not corrected, and p from a paired randomisation test "
            "after Holm's correction for the comparisons in its column."
        )
        if any(row.by_seed for row in rows):
            note += " Where a row has several seeds, both come from Welch's t, and cover those too."
        columns = ["System", "Against", *_headings(keys)]
        tables.append(Table(columns, lines, results.captioned("Differences"), note, 2))
    lengths = {row.name: row.lengths for row in rows}
    unsupported = {row.name: results.board.unsupported[row.name] for row in rows}
    tables += _beside_references(results, lengths, LENGTHS_CAPTION)
    tables += _beside_references(results, unsupported, UNSUPPORTED_CAPTION)
    return tables


def _beside_references(
    results: Results, by_system: Mapping[str, _Figures], caption: str
) -> list[Table]:
    """Returns a table of a figure that the references have too, or none if no shown field has."""
    gold = {field: each for figures in by_system.values() for field, each in figures.items()}
    fields = [field for field in dict.fromkeys(map(scored_field, results.shown)) if field in gold]
    if not fields:
        return []

    def line(name: str, figures: _Figures, side: str) -> list[Cell]:
        cells = (Cell(f"{figures[x][side]:.1f}") if x in figures else _MISSING for x in fields)
        return [Cell(name), *cells]

    lines = [line(name, figures, "predictions") for name, figures in by_system.items()]
    lines.append(line("references", gold, "references"))
    return [Table(["System", *fields], lines, results.captioned(caption))]


def _row_tables(results: Results) -> list[Table]:
    tables = []
    if results.grids:
        points: list[list[str | Cell]] = []
        for name, grid in results.grids.items():
            for point, score in zip(grid.points, grid.dev, strict=True):
                mark = " (chosen)" if point is grid.chosen else ""
                points.append([name, _settings(point), grid.score, Cell(f"{score:.2f}{mark}")])
        tables.append(Table(["Row", "Settings", "Score", "On dev"], points, "Grids", labels=3))
    if results.failed:
        failed = list(results.failed.items())
        tables.append(Table(["Row", "Reason"], failed, "Rows without a result", labels=2))
    return tables


def language_tables(results: Results) -> list[Table]:
    """Returns a table for each score, with languages as rows and systems as columns."""
    tables = []
    for key in results.shown:
        rows = {(x.language, x.name): x for x in results.by_language if key in x.scores}
        names = [row.name for row in results.overall if key in row.scores]
        counts = {language: row.articles for (language, _), row in rows.items()}
        lines = [
            [Cell(code), Cell(f"{count:,}"), *(_score(rows.get((code, x)), key) for x in names)]
            for code, count in counts.items()
        ]
        if lines:
            note = _note(list(rows.values()))
            tables.append(
                Table(["Language", "Articles", *names], lines, results.captioned(key), note)
            )
    return tables


def correlation_tables(results: Results) -> list[Table]:
    tables = []
    for key in dict.fromkeys(each.score for each in results.correlations):
        found = {(x.name, x.feature): x for x in results.correlations if x.score == key}
        cells = {
            place: Cell(f"{x.r:+z.2f}", "({:+.2f}, {:+.2f})".format(*x.interval))
            for place, x in found.items()
        }
        lines = [
            [Cell(name), *(cells.get((name, feature), _MISSING) for feature in FEATURES)]
            for name in dict.fromkeys(name for name, _ in found)
        ]
        count = max(each.languages for each in found.values())
        note = f"Pearson's r over {count} languages, with Fisher's 95% intervals."
        tables.append(
            Table(
                ["System", *FEATURES.values()],
                lines,
                results.captioned(f"Correlation of {key}"),
                note,
            )
        )
    return tables


def _settings(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in point.items())


def _headings(keys: Sequence[str]) -> list[str]:
    """Returns column headings for score keys, without the field's name if all share it."""
    fields = {key.partition("/")[0] for key in keys}
    return [key.partition("/")[2] if len(fields) == 1 else key for key in keys]


def _score(row: Estimate | None, key: str) -> Cell:
    if row is None or key not in row.scores:
        return _MISSING
    low, high = row.intervals[key]
    interval = f"({low:.1f}, {high:.1f})" if high - low > 1e-9 else ""
    mark = "†" if row.corrected_p.get(key, 1) < LEVEL else ""
    deviation = f" ± {stdev(row.by_seed[key]):.1f}" if row.by_seed else ""
    return Cell(f"{row.scores[key]:.1f}{deviation}{mark}", interval)


def _difference(row: Estimate, key: str) -> Cell:
    if key not in row.differences:
        return _MISSING
    found, p = row.differences[key], row.corrected_p[key]
    shown = "p<0.001" if p < 0.001 else f"p={p:.3f}"
    detail = f"({found.interval[0]:+.1f}, {found.interval[1]:+.1f}) {shown}"
    return Cell(f"{found.value:+z.1f}", detail, strong=p < LEVEL)


def _note(rows: Sequence[Estimate]) -> str:
    note = "With 95% bootstrap intervals, where the articles' scores vary."
    if any(row.by_seed for row in rows):
        note += " ± is the standard deviation over seeds, which that row's interval covers too."
    if baselines := {row.baseline for row in rows if row.differences}:
        against = baselines.pop() if len(baselines) == 1 else "its baseline"
        note += f" † Differs from {against} at a corrected p below {LEVEL}."
    if min(row.articles for row in rows) < _FEW_ARTICLES:
        note += f" On fewer than {_FEW_ARTICLES} articles the intervals are too narrow."
    return note


def _source_note(results: Results) -> str:
    """Says which rows count the title as present, if the table's rows differ in that."""
    readers = [name for name, use_title in results.board.use_title.items() if use_title]
    counts_presence = any(re.search("present_|absent_|ceiling", key) for key in results.shown)
    if not counts_presence or len(readers) in (0, len(results.overall)):
        return ""
    return (
        f" A keyphrase in the title is present only for those that read it: {', '.join(readers)}."
    )


def paper_tables(results: Results) -> list[Table]:
    """Returns tables of a paper's figures beside ours, marked if they are from another corpus."""
    if not (paper := results.paper):
        return []
    by_language = results.board.scoring.by_language
    tables = (
        _paper_by_language(results, paper) if by_language else [_paper_by_model(results, paper)]
    )
    return [table for table in tables if table.rows]


def _paper_by_model(results: Results, paper: Paper) -> Table:
    """Puts a line for each of the paper's models under each of our rows."""
    lines: list[list[str | Cell]] = []
    for row in results.overall:
        if figures := paper.figures.get(row.name):
            lines.append(
                [row.name, "ours", *(_our_score(row.scores.get(key)) for key in paper.scores)]
            )
            for model, values in figures.items():
                whose = f"{_paper_label(paper)}: {model}" if model else _paper_label(paper)
                lines.append(["", whose, *(f"{value:.1f}" for value in values)])
    columns = ["System", "Figures", *_headings(paper.scores)]
    return Table(
        columns, lines, results.captioned(f"Beside {paper.source}"), _paper_note(paper), labels=2
    )


def _paper_by_language(results: Results, paper: Paper) -> list[Table]:
    names = [row.name for row in results.overall if row.name in paper.figures]
    rows = [row for row in results.by_language or results.overall if row.name in names]
    ours = {(row.language, row.name): row.scores for row in rows}
    columns = ["Language", *(each for name in names for each in (name, _paper_label(paper)))]
    tables = []
    for index, key in enumerate(paper.scores):
        lines = []
        for language in dict.fromkeys(row.language for row in rows):
            line: list[str | Cell] = [language]
            for name in names:
                theirs = paper.figures[name].get(language)
                line.append(_our_score(ours.get((language, name), {}).get(key)))
                line.append(f"{theirs[index]:.1f}" if theirs else _MISSING)
            lines.append(line)
        tables.append(
            Table(
                columns,
                lines,
                results.captioned(f"Beside {paper.source}: {key}"),
                _paper_note(paper),
            )
        )
    return tables


def _our_score(value: float | None) -> Cell:
    return _MISSING if value is None else Cell(f"{value:.1f}", strong=True)


def _paper_label(paper: Paper) -> str:
    return "paper" if paper.same_corpus else "paper‡"


def _paper_note(paper: Paper) -> str:
    if paper.same_corpus:
        return f"Ours are in bold. The paper's figures are from {paper.corpus}."
    return (
        f"Ours are in bold. ‡ From another corpus: {paper.corpus}. Compare the order of the "
        "systems, and not their values."
    )
