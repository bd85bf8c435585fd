"""What every figure shares: its colours, and the files that it is saved in."""

from pathlib import Path

from matplotlib import color_sequences, rc_context
from matplotlib.figure import Figure

# Okabe and Ito's palette, which survives colour blindness. Its yellow is too pale for a line, and black is for quotes.
COLOURS = tuple(color_sequences["okabe_ito"][at] for at in (5, 6, 3, 7, 1, 2))


def save(figure: Figure, path: Path) -> None:
    """Writes a figure to this PNG file, and as a PDF beside it."""
    figure.savefig(path, dpi=110)
    with rc_context({"pdf.fonttype": 42}):  # Publishers refuse the default, which is Type 3.
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
