"""What `qkdnet plan` prints."""

import textwrap

from qkdnet_lab.capacity.results import NetworkPlan
from qkdnet_lab.reports.document import Table
from qkdnet_lab.reports.network_plan import failures_table, links_table, notices, summary

_MOST_LINKS, _MOST_FAILURES = 20, 8


def describe_plan(plan: NetworkPlan) -> str:
    paragraphs = [
        textwrap.fill(text, 100, break_on_hyphens=False) for text in (summary(plan), *notices(plan))
    ]
    paragraphs.append(_columns(links_table(plan), _MOST_LINKS))
    if plan.failures:
        paragraphs.append(_columns(failures_table(plan), _MOST_FAILURES))
    return "\n\n".join(paragraphs)


def _columns(table: Table, most_rows: int) -> str:
    rows = [[*map(str, row)] for row in (table.header, *table.rows[:most_rows])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if place < table.labels else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    if (more := len(table.rows) - most_rows) > 0:
        lines.append(f"and {more} more, which --json and --out give")
    return "\n".join([f"{table.caption}:", *lines])
