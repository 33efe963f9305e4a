"""Figures as the vector images that pages and PDFs embed."""

import io
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RASTER_DPI = 160  # for layers that a plot marks as too dense to keep as vectors


def to_svg(figure: "Figure") -> str:
    """Text stays text, so it can be searched, and the reader's fonts supply any script."""
    import matplotlib

    buffer = io.StringIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": "musvmstat", "svg.image_inline": True}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", dpi=_RASTER_DPI, metadata=metadata)
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]
