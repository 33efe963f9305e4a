"""Figures as the vector images that pages and PDFs embed."""

import io
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Four figures of this size, which no report exceeds, still make a page of under 2 MB.
MOST_BYTES = 330_000
_RASTER_DPIS = (160, 110, 75, 50, 30)


def to_svg(figure: "Figure") -> str:
    """Vectors, unless they are too many: then the figure's data is marked to be drawn as pixels."""
    svg = _saved(figure, _RASTER_DPIS[0])
    for dpi in _RASTER_DPIS:
        if len(svg) <= MOST_BYTES:
            break
        for axes in figure.axes:
            for artist in (*axes.collections, *axes.lines):
                artist.set_rasterized(True)
        svg = _saved(figure, dpi)
    return svg


def _saved(figure: "Figure", dpi: int) -> str:
    """Text stays text, so it can be searched, and the reader's fonts supply any script."""
    import matplotlib

    buffer = io.StringIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "musvmstat", "svg.image_inline": True}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", dpi=dpi, metadata=metadata)
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]
