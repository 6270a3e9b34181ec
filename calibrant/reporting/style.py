"""One look for every figure.

A picture is made of panels, each narrow enough to be read on a phone. Its files show them side by
side, and a page takes them apart again, so that they can wrap.
"""

import io
import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, wraps
from itertools import cycle
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter
from PIL import Image

from calibrant.arrays import Floats
from calibrant.evaluation.predictions import RARE

WIDTH = 4.5
"""A panel's width in inches, at which its text is over 10 px high on a screen of 390 px."""
_DPI, _POINTS = 120, 72
_OPENING = (
    '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
    'width="{0:g}pt" height="{1:g}pt" viewBox="0 0 {0:g} {1:g}">'
    '<style>text {{font-family: "DejaVu Sans", Verdana, sans-serif !important}}</style>'
)


@dataclass(frozen=True, eq=False)
class Picture:
    """Panels in rows of two, or of three where there are many."""

    panels: Sequence[Figure]

    @cached_property
    def _layout(self) -> tuple[list[tuple[float, float]], Floats]:
        """Give each panel's corner and the whole size, in inches."""
        across = min(len(self.panels), 2 if len(self.panels) < 5 else 3)
        corners, top = [], 0.0
        for start in range(0, len(self.panels), across):
            row = self.panels[start : start + across]
            corners += [(at * WIDTH, top) for at in range(len(row))]
            top += max(panel.get_figheight() for panel in row)
        return corners, np.array([across * WIDTH, top])

    @property
    def png(self) -> bytes:
        """Render the picture as PNG. A palette makes it a third of the size."""
        (corners, size), png = self._layout, io.BytesIO()
        sheet = Image.new("RGB", tuple((size * _DPI).astype(int).tolist()), "white")
        with mpl.rc_context(_settings()):
            for panel, (x, y) in zip(self.panels, corners, strict=True):
                sheet.paste(_pixels(panel), (int(x * _DPI), int(y * _DPI)))
        sheet.quantize(method=Image.Quantize.FASTOCTREE).save(png, "png", dpi=(_DPI, _DPI))
        return png.getvalue()

    @property
    def svg(self) -> bytes:
        """Render the picture as SVG, whose text stays text."""
        corners, size = self._layout
        with mpl.rc_context(_settings()):
            parts = [
                f'<g transform="translate({x * _POINTS:g} {y * _POINTS:g})">{_vectors(panel)}</g>'
                for panel, (x, y) in zip(self.panels, corners, strict=True)
            ]
        return "\n".join([_OPENING.format(*size * _POINTS), *parts, "</svg>"]).encode()

    def files(self, stem: str, for_page: bool = True) -> dict[str, bytes]:
        """Give the PNG by its path, and the SVG too if a page will show it."""
        return {f"{stem}.png": self.png} | ({f"{stem}.svg": self.svg} if for_page else {})


def panels_of(svg: bytes) -> list[str]:
    """Give each panel of a picture's SVG as an element for a page."""
    return re.findall(r'<svg class="panel".*?</svg>', svg.decode(), re.DOTALL)


_frames: dict[Hashable, Any] = {}


def _pixels(panel: Figure) -> Image.Image:
    """Render a panel. Those of one label share their axes' pixels, which take most of the time."""
    panel.set_dpi(_DPI)
    canvas: Any = FigureCanvasAgg(panel)
    if not panel.get_label():
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba()))
    (ax,) = panel.axes
    frame = [ax.xaxis, ax.yaxis, ax.patch, *ax.spines.values()]
    marks = sorted((it for it in ax.get_children() if it not in frame), key=Artist.get_zorder)
    if (key := (panel.get_label(), ax.get_xscale(), ax.get_xlim(), ax.get_ylim())) not in _frames:
        for each in marks:
            each.set_animated(True)  # A canvas then leaves it out, though a saved file has it.
        canvas.draw()
        _frames[key] = canvas.copy_from_bbox(panel.bbox)
    canvas.restore_region(_frames[key])
    for each in marks:
        ax.draw_artist(each)
    return Image.fromarray(np.asarray(canvas.buffer_rgba()))


def _vectors(panel: Figure) -> str:
    """Write a panel without matplotlib's heading, and without ids that other panels have too."""
    text = io.StringIO()
    panel.savefig(text, format="svg", dpi=2 * _DPI)
    body = re.sub(r'<g id="[^"]*"', "<g", text.getvalue().partition("</metadata>")[2])
    width, height = (f"{inches * _POINTS:g}" for inches in panel.get_size_inches())
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return f'<svg class="panel" {size}>{body}'


mpl.use("Agg")  # shap draws through pyplot, which must not open a window.

Arguments = ParamSpec("Arguments")

INK, GREY, BAND = "#1f2933", "#7b8794", "#dde3e9"
RAISES, LOWERS = "#D55E00", "#0072B2"
# Okabe and Ito's colours, and then Tol's: both stay apart for colour-blind readers.
_MODEL_COLOURS = {
    "tree": "#E69F00",
    "svm": "#CC79A7",
    "forest": "#009E73",
    "logistic": "#0072B2",
    "boosting": "#D55E00",
    "naive_bayes": "#56B4E9",
    "spline": "#8C6D31",
    "scorecard": "#44AA99",
    "pairs": "#661100",
    "blend": "#332288",
}
_OTHER_COLOURS = ("#999933", "#882255", "#117733", "#AA4499", "#88CCEE")
_METHOD_LINES = {
    "raw": (":", "o"),
    "platt": ("-", "s"),
    "isotonic": ("--", "^"),
    "smooth": ((0, (8, 2, 1, 2)), "v"),
    "beta": ("-.", "D"),
    "intercept": ((0, (3, 1, 1, 1, 1, 1)), "X"),
    "matrix": ((0, (5, 1)), "P"),
}
_WIDE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Microsoft YaHei",
    "Arial Unicode MS",
)
_RARE_TICKS = (
    (0, 0.0005, 0.002, 0.005, 0.01),
    (0, 0.002, 0.01, 0.025, 0.05),
    (0, 0.01, 0.05, 0.1, 0.25),
    (0, 0.02, 0.1, 0.25, 0.5, 1),
)
_LETTER_INCHES = 0.075


@cache
def _settings() -> dict[Any, Any]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return {
        "font.family": ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed)],
        "font.size": 9.5,
        "text.color": INK,
        "axes.labelcolor": INK,
        "axes.edgecolor": GREY,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10.5,
        "axes.titley": 1.0,
        "axes.formatter.useoffset": False,
        "legend.frameon": False,
        "lines.markersize": 4,
        "svg.fonttype": "none",
        "xtick.color": GREY,
        "ytick.color": GREY,
        "xtick.labelcolor": INK,
        "ytick.labelcolor": INK,
    }


def drawn(draw: Callable[Arguments, Figure | Sequence[Figure]]) -> Callable[Arguments, Picture]:
    """Draw a panel or several in our style, and give them as one picture."""

    @wraps(draw)
    def picture(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Picture:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        with mpl.rc_context(_settings()):
            panels = draw(*args, **kwargs)
            return Picture([panels] if isinstance(panels, Figure) else panels)

    return picture


def panel(*heights: float, left: float = 0.8, top: float = 0.35) -> tuple[Figure, list[Axes]]:
    """Stack axes of these heights. All is in inches: a layout engine would double the time."""
    ends = top + np.cumsum(heights) + 0.15 * np.arange(len(heights))
    whole = float(ends[-1]) + 0.55
    figure, width = Figure((WIDTH, whole)), (WIDTH - left - 0.3) / WIDTH
    return figure, [
        figure.add_axes((left / WIDTH, 1 - end / whole, width, height / whole))
        for end, height in zip(ends, heights, strict=True)
    ]


def plain(text: object, most: int = 36) -> str:
    """Make a user's text a label, which matplotlib does not read as mathematics."""
    return shortened(text, most).replace("$", r"\$")


def shortened(text: object, most: int) -> str:
    """Cut text to the width of ``most`` usual letters, keeping both ends, where names differ."""
    label = text = "".join(filter(str.isprintable, " ".join(str(text).split())))
    for kept in range(min(len(text) // 2, most), 0, -1):
        if inches_of(label) <= most * _LETTER_INCHES:
            break
        label = f"{text[:kept]}…{text[-kept:]}"
    return label


def inches_of(label: str) -> float:
    """Measure the width of a label."""
    return sum(map(_inches_of_letter, label))


@cache
def _inches_of_letter(letter: str) -> float:
    """Measure a letter between two others, since a space by itself has no extent."""
    font = font_manager.FontProperties(
        family=_settings()["font.family"], size=_settings()["font.size"]
    )
    with warnings.catch_warnings(action="ignore"):
        with_it, without = (
            text_to_path.get_text_width_height_descent(each, font, ismath=False)[0]
            for each in (f"|{letter}|", "||")
        )
    return (with_it - without) / 72


def colours_of(bases: Iterable[str]) -> dict[str, str]:
    """Give each base model a colour, which its candidates share. A built-in one keeps its own."""
    others = zip(sorted(set(bases) - _MODEL_COLOURS.keys()), cycle(_OTHER_COLOURS))
    return _MODEL_COLOURS | dict(others)


def line_of(method: str | None) -> dict[str, Any]:
    """Give the line and the marker that stand for a calibrator."""
    style, marker = _METHOD_LINES.get(method or "", ("-", "v"))
    return {"linestyle": style, "marker": marker, "linewidth": 1.4}


def as_percent() -> FuncFormatter:
    """Write an axis's shares as percentages."""
    return FuncFormatter(lambda share, _: f"{round(100 * share, 6):g}%")


def probability_axis(ax: Axes, which: str, base_rate: float, highest: float = 1) -> None:
    """Run an axis from 0 to 100% or, for a rare event, on a square-root scale to ``highest``."""
    ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)
    limits = (-0.01, 1.01)
    if base_rate < RARE:
        scale = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: np.sign(x) * x**2)
        getattr(ax, f"set_{which}scale")("function", functions=scale)
        ticks = next((each for each in _RARE_TICKS if each[-1] >= highest), _RARE_TICKS[-1])
        limits = (-0.0001 * ticks[-1], 1.02 * ticks[-1])
    ax.set(**{f"{which}ticks": ticks, f"{which}lim": limits})
    getattr(ax, f"{which}axis").set_major_formatter(as_percent())
