"""A corpus's statistics as one offline page: the tables, with their figures."""

from collections.abc import Mapping
from typing import Any

from ringkas.report.corpus_tables import corpus_tables
from ringkas.report.page import Figure, Section, render_page
from ringkas.report.plots import bar_plot, heat_map


def corpus_page(name: str, stats: Mapping[str, Any]) -> str:
    figures = _figures(stats)
    sections = [
        Section(heading, [*figures.get(heading, ()), *tables])
        for heading, tables in corpus_tables(stats).items()
    ]
    counts = f"Articles: {stats['all']['articles']:,}. Languages: {', '.join(stats['languages'])}."
    return render_page(f"Corpus: {name}", sections, counts)


def _figures(stats: Mapping[str, Any]) -> dict[str, list[Figure]]:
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
