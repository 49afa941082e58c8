"""Plain-text tables."""

from collections.abc import Sequence
from itertools import zip_longest


def table(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    """Numbers are set to the right, and fractions get one decimal."""
    cells = [[f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    numeric = [any(isinstance(cell, int | float) for cell in column) for column in zip_longest(*rows)]
    lines = (zip(row, widths, numeric, strict=False) for row in cells)
    return "\n".join(
        indent + "  ".join(text.rjust(width) if right else text.ljust(width) for text, width, right in line).rstrip()
        for line in lines
    )
