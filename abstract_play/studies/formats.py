"""Writes a table as Markdown, LaTeX or CSV. A name in a cell stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from abstract_play.support.printing import printable

Cell = str | float | None
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {letter: "\\" + letter for letter in "&%$#_{}"}


class Table(NamedTuple):
    """Rows under a header, with a title and a note on the method."""

    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def shown(cell: Cell) -> str:
    """A cell as one line of text."""
    if cell is None:
        return ""
    if isinstance(cell, str):
        return printable(cell).replace("\n", " ")
    return f"{cell:,}" if isinstance(cell, int) else f"{round(cell, 3 if abs(cell) < 1 else 2) + 0.0:g}"


def markdown(table: Table) -> str:
    """The table as a section of Markdown."""

    def plain(cell: Cell) -> str:
        return re.sub(r"[\\|`*<>&\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", shown(cell))

    lines = [[*map(plain, table.header)], ["---"] * len(table.header), *([*map(plain, row)] for row in table.rows)]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"## {plain(table.title)}\n\n{plain(table.note)}\n\n{body}"


def latex(table: Table) -> str:
    """The table as a LaTeX float."""

    def plain(cell: Cell) -> str:
        return shown(cell).translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(map(plain, row)) + r" \\" for row in (table.header, *table.rows))
    return "\n".join(
        [
            r"\begin{table}\centering\small",
            rf"\caption{{{plain(table.title)}. {plain(table.note)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            "\\end{tabular}\n\\end{table}\n",
        ]
    )


def comma_separated(table: Table) -> str:
    """The table as CSV, with all digits. A text that a spreadsheet would run as a formula gets a quote."""
    file = io.StringIO()
    for row in (table.header, *table.rows):
        cells = (re.sub(r"^(?=\s*[=+\-@])", "'", shown(cell)) if isinstance(cell, str) else cell for cell in row)
        csv.writer(file, lineterminator="\n").writerow(cells)
    return file.getvalue()
