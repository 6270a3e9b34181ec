"""A picture is made of panels, each narrow enough to be read on a phone.

Its files show the panels side by side. A page takes them apart again, so that they can wrap.
"""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

WIDTH = 4.5
"""A panel is this many inches wide, at which its text is over 10 px high on a screen of 390 px."""
_DPI, _POINTS = 120, 72
_OPENING = (
    '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
    'width="{0:g}pt" height="{1:g}pt" viewBox="0 0 {0:g} {1:g}">'
    '<style>text {{font-family: "DejaVu Sans", Verdana, sans-serif !important}}</style>'
)


@dataclass(frozen=True)
class Picture:
    """A picture is kept as PNG, and as SVG whose text stays text."""

    png: bytes
    svg: bytes

    @classmethod
    def of(cls, panels: Sequence[Figure]) -> "Picture":
        """Render panels, and put them in rows of two, or of three where there are many."""
        across = min(len(panels), 2 if len(panels) < 5 else 3)
        corners, top = [], 0.0
        for start in range(0, len(panels), across):
            row = panels[start : start + across]
            corners += [(at * WIDTH, top) for at in range(len(row))]
            top += max(panel.get_figheight() for panel in row)
        size = np.array([across * WIDTH, top])
        sheet = Image.new("RGB", tuple((size * _DPI).astype(int).tolist()), "white")
        parts = [_OPENING.format(*size * _POINTS)]
        for panel, (x, y) in zip(panels, corners, strict=True):
            sheet.paste(_pixels(panel), (int(x * _DPI), int(y * _DPI)))
            parts.append(
                f'<g transform="translate({x * _POINTS:g} {y * _POINTS:g})">{_vectors(panel)}</g>'
            )
        png = io.BytesIO()
        sheet.save(png, "png", compress_level=3, dpi=(_DPI, _DPI))
        return cls(png.getvalue(), "\n".join([*parts, "</svg>"]).encode())

    def files(self, stem: str) -> dict[str, bytes]:
        """Give both files by their paths."""
        return {f"{stem}.png": self.png, f"{stem}.svg": self.svg}


def panels_of(svg: bytes) -> list[str]:
    """Give each panel of a picture's SVG as an element for a page."""
    return re.findall(r'<svg class="panel".*?</svg>', svg.decode(), re.DOTALL)


def _pixels(panel: Figure) -> Image.Image:
    panel.set_dpi(_DPI)
    canvas = FigureCanvasAgg(panel)
    canvas.draw()  # type: ignore[no-untyped-call]
    panel.set_layout_engine(None)  # The layout is settled, and would be worked out again.
    return Image.fromarray(np.asarray(canvas.buffer_rgba()))  # type: ignore[no-untyped-call]


def _vectors(panel: Figure) -> str:
    """Write a panel without matplotlib's heading, and without ids that other panels have too."""
    text = io.StringIO()
    panel.savefig(text, format="svg", dpi=2 * _DPI)
    body = re.sub(r'<g id="[^"]*"', "<g", text.getvalue().partition("</metadata>")[2])
    width, height = (f"{inches * _POINTS:g}" for inches in panel.get_size_inches())
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return f'<svg class="panel" {size}>{body}'
