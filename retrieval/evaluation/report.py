"""Render evaluation results as a self-contained HTML page with plots."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from retrieval.evaluation.tables import Table, build_tables, format_summary

# A larger confusion matrix is unreadable. `--json` outputs it in full.
_MAX_CLASSES_SHOWN = 100
_PLOT_WIDTH, _PLOT_HEIGHT = 400, 240
STYLESHEET = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #ddd }
tr > :first-child { text-align: left }
svg { max-width: 32rem; font-size: 12px; text-anchor: middle }
.matrix { overflow-x: auto }
.matrix :is(th, td) { padding: .2rem .4rem }
.matrix thead th { writing-mode: vertical-rl }
"""


def render_html_report(results: Mapping[str, Any]) -> str:
    sections = [_render_table(table) for table in build_tables(results)]
    if curve := results.get("precision_recall"):
        sections.append(
            _render_plot("Precision against recall", "Recall", curve["recall"], curve["precision"])
        )
    if results.get("feedback"):
        precisions = [round_metrics["precision"] for round_metrics in (results, *results["feedback"])]
        sections.append(
            _render_plot("Precision by feedback round", "Round", range(len(precisions)), precisions)
        )
    if (classifier := results.get("classifier")) and len(classifier["labels"]) <= _MAX_CLASSES_SHOWN:
        sections.append(_render_confusion_matrix(classifier["labels"], classifier["confusion"]))
    title = escape(f"Evaluation of {results['set']}")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta name="viewport" '
        f'content="width=device-width"><title>{title}</title><style>{STYLESHEET}</style>'
        f"<h1>{title}</h1><p>{escape(format_summary(results))}</p>{''.join(sections)}</html>"
    )


def _render_table(table: Table) -> str:
    def render_row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    header, *body = table.rows
    rows = render_row("th", header) + "".join(render_row("td", cells) for cells in body)
    return f"<h2>{table.title}</h2><table>{rows}</table>"


def _render_plot(title: str, x_title: str, x_values: Sequence[float], precisions: Sequence[float]) -> str:
    x_coordinates = [_PLOT_WIDTH * x / (max(x_values) or 1) for x in x_values]
    y_coordinates = [_PLOT_HEIGHT * (1 - precision) for precision in precisions]
    points = " ".join(f"{left:.1f},{top:.1f}" for left, top in zip(x_coordinates, y_coordinates, strict=True))
    shapes = [
        f'<g transform="translate(0 {_PLOT_HEIGHT * (1 - level)})">'
        f'<path d="M0 0H{_PLOT_WIDTH}" stroke="#ddd"/><text x="-24" y="4">{level:.0%}</text></g>'
        for level in (0, 0.25, 0.5, 0.75, 1)
    ]
    shapes += [
        f'<circle cx="{left:.1f}" cy="{top:.1f}" r="3"/>'
        f'<text x="{left:.1f}" y="{_PLOT_HEIGHT + 18}">{x:g}</text>'
        for x, left, top in zip(x_values, x_coordinates, y_coordinates, strict=True)
    ]
    return (
        f'<h2>{title}</h2><svg role="img" aria-label="{title}" '
        f'viewBox="-48 -12 {_PLOT_WIDTH + 64} {_PLOT_HEIGHT + 56}">{"".join(shapes)}'
        f'<polyline points="{points}" fill="none" stroke="#2c4f94" stroke-width="2"/>'
        f'<text x="{_PLOT_WIDTH / 2}" y="{_PLOT_HEIGHT + 38}">{x_title}</text></svg>'
    )


def _render_confusion_matrix(names: Sequence[str], counts: Sequence[Sequence[int]]) -> str:
    def render_row(name: str, cells: Sequence[int]) -> str:
        shaded = (
            f'<td style="background: rgb(90 140 220 / {count / (sum(cells) or 1):.0%})">{count or ""}</td>'
            for count in cells
        )
        return f"<tr><th>{escape(name)}</th>{''.join(shaded)}</tr>"

    header = "".join(f"<th>{escape(name)}</th>" for name in (*names, "(none)"))
    return (
        "<h2>Confusion matrix</h2><p>A row is a true style, and a column is the style that was named.</p>"
        f'<div class="matrix"><table><thead><tr><td></td>{header}</tr></thead>'
        f"{''.join(map(render_row, names, counts, strict=False))}</table></div>"
    )
