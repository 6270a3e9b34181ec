"""One look for every figure."""

import io
import warnings
from collections.abc import Callable, Iterable
from functools import cache, wraps
from itertools import cycle
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter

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
    "blend": "#222222",
}
_OTHER_COLOURS = ("#332288", "#999933", "#882255", "#117733", "#AA4499", "#44AA99", "#88CCEE")
_METHOD_LINES = {
    "raw": (":", "o"),
    "platt": ("-", "s"),
    "isotonic": ("--", "^"),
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
_RARE = 0.1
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
        "legend.fontsize": 8.5,
        "lines.markersize": 4,
        "xtick.color": GREY,
        "ytick.color": GREY,
        "xtick.labelcolor": INK,
        "ytick.labelcolor": INK,
    }


def drawn(draw: Callable[Arguments, Figure]) -> Callable[Arguments, bytes]:
    """Draw in our style, and give the figure as a PNG."""

    @wraps(draw)
    def png(*args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        with mpl.rc_context(_settings()):
            image = io.BytesIO()
            draw(*args, **kwargs).savefig(
                image, format="png", dpi=120, pil_kwargs={"compress_level": 4}
            )
        return image.getvalue()

    return png


def plain(text: object, most: int = 36) -> str:
    """A user's text as a label, which matplotlib does not read as mathematics."""
    return shortened(text, most).replace("$", r"\$")


def shortened(text: object, most: int) -> str:
    """No wider than ``most`` usual letters. Long names often differ at an end, so both are kept."""
    label = text = " ".join(str(text).split())
    for kept in range(min(len(text) // 2, most), 0, -1):
        if inches_of(label) <= most * _LETTER_INCHES:
            break
        label = f"{text[:kept]}…{text[-kept:]}"
    return label


def inches_of(label: str) -> float:
    return sum(map(_inches_of_letter, label))


@cache
def _inches_of_letter(letter: str) -> float:
    """Between two others, since a space by itself has no extent."""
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
    return FuncFormatter(lambda share, _: f"{round(100 * share, 6):g}%")


def probability_axis(ax: Axes, which: str, base_rate: float) -> None:
    """From 0 to 100%. For a rare event it has a square-root scale, which spreads the low end."""
    ticks, limits = [0, 0.25, 0.5, 0.75, 1], (-0.01, 1.01)
    if base_rate < _RARE:
        scale = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: np.sign(x) * x**2)
        getattr(ax, f"set_{which}scale")("function", functions=scale)
        ticks, limits = [0, 0.02, 0.1, 0.25, 0.5, 1], (-0.0001, 1.02)
    ax.set(**{f"{which}lim": limits, f"{which}ticks": ticks})
    getattr(ax, f"{which}axis").set_major_formatter(as_percent())
