"""What all plots share: colours, literal text and saving."""

from pathlib import Path
from typing import Any

from qtrail.core.errors import QtrailError
from qtrail.files.writing import check_writable, replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_FORMATS = (".png", ".svg", ".pdf")


def literal(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise QtrailError(f"Cannot draw to {path}: a figure is one of {', '.join(_FORMATS)}.")
    check_writable(path)


def save_figure(figure: Any, path: Path) -> None:
    check_figure_path(path)
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=150)
