"""Tables as Markdown or LaTeX, in which every cell stays text."""

import re
from collections.abc import Sequence

from airloom_core.errors import BadInput

Row = Sequence[str]
"""A row of one cell, in a table of more, is the heading of the rows below it."""

SUFFIXES = {"markdown": "md", "latex": "tex"}
_SPECIAL_IN_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # after a row's end, they would be its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
    }
    | {letter: f"${letter}$" for letter in "<>|"}
    | {"±": r"$\pm$", "×": r"$\times$", "µ": r"$\mu$", "−": "$-$", "–": "--"}
    | {"δ": r"$\delta$", "ε": r"$\varepsilon$", "κ": r"$\kappa$", "α": r"$\alpha$"}
    | {"ξ": r"$\xi$", "μ": r"$\mu$"}
)
_POWER_OF_TEN = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?)e\+?(-?)0*(\d+)(?![\w.])")


def check_format(format: str) -> None:
    if format not in SUFFIXES:
        raise BadInput(f"format: a table is written as {' or '.join(SUFFIXES)}, not as {format!r}")


def table(head: Row, rows: Sequence[Row], format: str, align: str) -> str:
    """`align` has an `l` or an `r` for each column. The LaTeX is a `tabular` that needs no package."""
    check_format(format)
    lines = [[" ".join(cell.split()) for cell in row] for row in (head, *rows)]
    return (_markdown if format == "markdown" else _latex)(lines, align)


def _markdown(rows: Sequence[Row], align: str) -> str:
    def line(row: Row) -> str:
        cells = [_SPECIAL_IN_MARKDOWN.sub(r"\\\g<0>", cell) for cell in row]
        if len(cells) < len(align):
            cells = [f"**{cells[0]}**", *[""] * (len(align) - 1)]
        return f"| {' | '.join(cells)} |"

    rule = "|" + "|".join("---:" if side == "r" else "---" for side in align) + "|"
    return "\n".join([line(rows[0]), rule, *map(line, rows[1:])])


def _latex(rows: Sequence[Row], align: str) -> str:
    def power(number: re.Match[str]) -> str:
        factor = "" if number[1] == "1" else rf"{number[1]} \times "
        return f"${factor}10^{{{number[2]}{number[3]}}}$"

    def line(row: Row) -> str:
        cells = [_POWER_OF_TEN.sub(power, cell.translate(_LATEX)) for cell in row]
        cells = [re.sub(r"(?<![^ }(])-(?=[\d$])", "{$-$}", cell) for cell in cells]
        if len(cells) < len(align):
            cells = [rf"\multicolumn{{{len(align)}}}{{l}}{{\textit{{{cells[0]}}}}}"]
        return " & ".join(cells) + r" \\"

    body = [line(rows[0]), r"\hline", *map(line, rows[1:])]
    return "\n".join([rf"\begin{{tabular}}{{{align}}}", r"\hline", *body, r"\hline", r"\end{tabular}"])
