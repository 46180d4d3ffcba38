"""Format evaluation results as tables, for both the terminal and the HTML report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    """The first row is the header."""

    title: str
    rows: list[list[str]]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=False)])
            for name, *cells in self.rows
        ]
        return "\n".join([self.title, *lines])


def format_summary(results: Mapping[str, Any]) -> str:
    if "photos" in results:
        return f"{results['set']}: method {results['method']}. Figures are per cent, averaged over cloths."
    labels = "catalogue labels known" if results["labelled"] else "no labels"
    return (
        f"{results['set']}: method {results['method']}, {labels}, {results['queries']} queries, "
        f"{results['query_ms']:.0f} ms from file to ranking. Figures are per cent."
    )


def build_tables(results: Mapping[str, Any]) -> Iterator[Table]:
    if "precision" in results:
        yield from _build_ranking_tables(results)
    columns = {
        "top_1": "Top 1",
        "top_10": "Top 10",
        "badged": "Badged same cloth",
        "wrong_badge": "Wrong badge",
        "likely": "Likely match",
        "nothing_close": "Nothing close",
    }
    for name in ("snapshots", "photos"):
        if identification_metrics := results.get(name):
            yield _build_table(
                name.capitalize(),
                [(f"{identification_metrics['count']} photos", identification_metrics)],
                columns,
            )


def _build_ranking_tables(results: Mapping[str, Any]) -> Iterator[Table]:
    k = results["k"]
    columns = {"precision": f"P@{k}", "recall": f"R@{k}", "error_rate": f"E@{k}", "map": "mAP"}
    yield _build_table("Retrieval", [*results["classes"].items(), ("All", results)], columns)
    precision_by_cutoff = results["precision_at"]
    errors = {cutoff: 1 - precision for cutoff, precision in precision_by_cutoff.items()}
    yield _build_table(
        "By depth",
        [("Precision", precision_by_cutoff), ("Error rate", errors)],
        {cutoff: f"@{cutoff}" for cutoff in precision_by_cutoff},
    )
    if results["classifier"]:
        columns = {
            "accuracy": "Accuracy",
            "f1": "F1",
            "named": "Named",
            "calibration_error": "Calibration error",
        }
        yield _build_table("Style classifier", [("All", results["classifier"])], columns)
    if results["feedback"]:
        rounds = [
            (f"Round {number}", round_metrics)
            for number, round_metrics in enumerate(results["feedback"], start=1)
        ]
        columns = {"precision": f"P@{k}", "fresh": "Fresh", "fresh_without_feedback": "Fresh, no feedback"}
        yield _build_table("Feedback", rounds, columns)


def _build_table(title: str, rows: list[tuple[str, Mapping[str, Any]]], columns: Mapping[str, str]) -> Table:
    body = [[name, *(f"{100 * results[key]:.1f}" for key in columns)] for name, results in rows]
    return Table(title, [["", *columns.values()], *body])
