"""Writes a table as Markdown, LaTeX or CSV. A name in a cell stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from abstract_play.support.printing import printable


class Spread(NamedTuple):
    """A mean over seeds."""

    mean: float
    deviation: float | None = None
    is_best: bool = False


Cell = str | float | Spread | None
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {letter: "\\" + letter for letter in "&%$#_{}"} | {"±": r"$\pm$"}
# \documentclass is \@notprerr once a document has begun.
_PREAMBLE = r"""% Compile this file, or \input it in a document that uses booktabs and graphicx.
\expandafter\ifx\csname @notprerr\endcsname\documentclass\def\afterthetables{}\else
\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}
\def\afterthetables{\end{document}}\begin{document}\fi
"""


class Table(NamedTuple):
    """Rows under a header, with a title and a note on the method."""

    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    footer: Sequence[Sequence[Cell]] = ()  # Rows that sum up the others.


def shown(cell: Cell) -> str:
    """A cell as one line of text."""
    if cell is None:
        return ""
    if isinstance(cell, str):
        return printable(cell).replace("\n", " ")
    if isinstance(cell, Spread):
        digits = 2 if abs(cell.mean) < 1 else 1
        return " ± ".join(f"{value:z.{digits}f}" for value in cell[:2] if value is not None)
    return f"{cell:,}" if isinstance(cell, int) else f"{round(cell, 3 if abs(cell) < 1 else 2) + 0.0:g}"


def markdown(table: Table) -> str:
    """The table as a section of Markdown."""

    def plain(cell: Cell) -> str:
        text = re.sub(r"[\\|`*<>&\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", shown(cell))
        return f"**{text}**" if isinstance(cell, Spread) and cell.is_best else text

    header, *rows = ([*map(plain, row)] for row in (table.header, *table.rows, *table.footer))
    body = "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *rows))
    return f"## {plain(table.title)}\n\n{plain(table.note)}\n\n{body}"


def latex(*tables: Table) -> str:
    """The tables as floats, in a file that compiles alone and within a paper."""
    return "\n".join([_PREAMBLE, *map(_float, tables), "\\afterthetables\n"])


def _float(table: Table) -> str:
    def plain(cell: Cell) -> str:
        # pdflatex stops at most letters beyond Latin-1.
        text = re.sub(r"[^\0-\xff]", lambda letter: f"(U+{ord(letter[0]):04X})", shown(cell))
        text = text.translate(str.maketrans(_LATEX))
        return rf"\textbf{{{text}}}" if isinstance(cell, Spread) and cell.is_best else text

    def lines(rows: Sequence[Sequence[Cell]]) -> list[str]:
        return [" & ".join(map(plain, row)) + r" \\" for row in rows]

    return "\n".join(
        [
            r"\begin{table}[htbp]\centering\small",
            rf"\caption{{{plain(table.title)}. {plain(table.note)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *(r"\toprule", *lines([table.header]), r"\midrule", *lines(table.rows)),
            *([r"\midrule", *lines(table.footer)] if table.footer else []),
            "\\bottomrule\n\\end{tabular}}\n\\end{table}\n",
        ]
    )


def comma_separated(table: Table) -> str:
    """The table as CSV, with all digits. A text that a spreadsheet would run as a formula gets a quote."""
    file = io.StringIO()
    for row in (table.header, *table.rows):
        cells = (re.sub(r"^(?=\s*[=+\-@])", "'", shown(cell)) if isinstance(cell, str) else cell for cell in row)
        csv.writer(file, lineterminator="\n").writerow(cells)
    return file.getvalue()
