"""Figures of calibration: reliability curves, histograms, subgroups and net benefit."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibrant.evaluation.assessment import Assessment
from calibrant.evaluation.candidates import Contender
from calibrant.evaluation.curves import Curves
from calibrant.evaluation.subgroups import TOO_FEW
from calibrant.reporting.style import (
    BAND,
    GREY,
    INK,
    RAISES,
    as_percent,
    colours_of,
    drawn,
    line_of,
    plain,
    probability_axis,
)

_PREDICTED, _OBSERVED = "Predicted probability", "How often it happened"


def _grid(panels: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """Make panels with margins fixed in inches, which draws twice as fast as a layout."""
    rows = -(-panels // columns)
    width, height = size[0] * columns, size[1] * rows
    figure = Figure((width, height))
    corners = [
        (at % columns * size[0] + 0.75, height - (at // columns + 1) * size[1] + 0.55)
        for at in range(panels)
    ]
    extent = ((size[0] - 1) / width, (size[1] - 0.9) / height)
    return figure, [figure.add_axes((x / width, y / height, *extent)) for x, y in corners]


def _frame(ax: Axes, title: str, base_rate: float) -> None:
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, zorder=1.5)
    ax.set(title=title, xlabel=_PREDICTED, ylabel=_OBSERVED)
    probability_axis(ax, "x", base_rate)
    probability_axis(ax, "y", base_rate)


def _banded(ax: Axes, curve: pd.DataFrame, colour: str, marker: str) -> None:
    band = curve["predicted"], curve["band_low"], curve["band_high"]
    ax.fill_between(*band, color=BAND, label="Band of a calibrated model")
    if marker:  # Where there is a single bin, the band has no width.
        ax.vlines(*band, color=BAND, linewidth=4, zorder=1)
    ax.plot(
        curve["predicted"],
        curve["observed"],
        color=colour,
        marker=marker,
        linewidth=1.6,
        clip_on=False,
    )


def _histogram(ax: Axes, curves: Curves, **style: object) -> None:
    ax.stairs(curves.histogram["share"], [0, *curves.histogram["to"]], **style)  # type: ignore[arg-type]
    ax.yaxis.set_major_formatter(as_percent())


@drawn
def reliability_figure(name: str, assessment: Assessment, colour: str) -> Figure:
    """Draw the reliability curve in bins and without, each in the band of a calibrated model."""
    figure, (binned, isotonic) = _grid(2, 2, (4.4, 4.1))
    curves, of = assessment.headline_curves, ", top label" * (len(assessment.curves) > 1)
    _frame(binned, f"{plain(name, 24)}{of}: in bins", assessment.base_rate)
    _banded(binned, curves.binned, colour, "o")
    binned.legend(loc="upper left")
    _frame(isotonic, "Without bins (isotonic fit)", assessment.base_rate)
    _banded(isotonic, curves.isotonic, colour, "")
    return figure


def draw_curves(ax: Axes, contenders: Sequence[Contender]) -> None:
    """Draw reliability curves on any axes, in the band that the first would have if calibrated."""
    first, colours = contenders[0].assessment, colours_of(each.base for each in contenders)
    _frame(ax, "Top label" * (len(first.curves) > 1), first.base_rate)
    band = first.headline_curves.binned[["predicted", "band_low", "band_high"]].to_numpy().T
    ax.fill_between(*band, color=BAND, label="Band of a calibrated model")
    for each in contenders:
        curve = each.assessment.headline_curves.binned
        style = {"color": colours[each.base], "label": f" {plain(each.name)}"} | line_of(
            each.method
        )
        ax.plot(curve["predicted"], curve["observed"], **style)
    ax.legend(loc="upper left", frameon=False)


@drawn
def curves_figure(contenders: Sequence[Contender]) -> Figure:
    """Draw the contenders' reliability curves in one small panel."""
    figure, (ax,) = _grid(1, 1, (4.4, 4.1))
    draw_curves(ax, contenders)
    return figure


@drawn
def classwise_figure(assessment: Assessment, colour: str) -> Figure:
    """Draw a reliability curve for each class against the rest."""
    classes = list(assessment.curves.items())[1:]
    figure, axes = _grid(len(classes), 2 if len(classes) == 4 else 3, (3.2, 3))
    for ax, (label, curves) in zip(axes, classes, strict=True):
        _frame(
            ax,
            plain(label, 24),
            np.average(curves.binned["observed"], weights=curves.binned["rows"]),
        )
        _banded(ax, curves.binned, colour, "o")
    return figure


@drawn
def histogram_figure(name: str, assessment: Assessment, colour: str) -> Figure:
    """Draw how often each probability is given."""
    figure, (ax,) = _grid(1, 1, (8.8, 2.4))
    _histogram(ax, assessment.headline_curves, color=colour, fill=True)
    ax.axvline(
        assessment.base_rate,
        color=INK,
        linewidth=0.8,
        linestyle="--",
        label="How often it happened overall",
    )
    ax.set(title=plain(name), xlabel=_PREDICTED, ylabel="Share of rows")
    probability_axis(ax, "x", 1)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.98))
    return figure


def _overlay(
    top: Axes,
    bottom: Axes,
    contenders: Sequence[Contender],
    colour_of: Callable[[Contender], str],
    label_of: Callable[[Contender], str | None],
    title: str,
) -> None:
    base_rate = contenders[0].assessment.base_rate
    _frame(top, title, base_rate)
    for each in contenders:
        curves, style, colour = (
            each.assessment.headline_curves,
            line_of(each.method),
            colour_of(each),
        )
        label = f" {plain(label_of(each), 26)}: {100 * each.assessment['calibration_error']:.1f}"
        top.plot(
            curves.binned["predicted"],
            curves.binned["observed"],
            color=colour,
            label=label,
            **style,
        )
        _histogram(bottom, curves, color=colour, linestyle=style["linestyle"], linewidth=1.1)
    top.axhline(base_rate, color=GREY, linewidth=0.8, linestyle=(0, (1, 3)), label=" base rate")
    top.set(xlabel="")
    top.tick_params(labelbottom=False)
    bottom.set(xlabel=_PREDICTED, ylabel="Share of rows")
    probability_axis(bottom, "x", base_rate)


@drawn
def together_figure(contenders: Sequence[Contender]) -> Figure:
    """Draw the reliability curves and histograms of all contenders over each other."""
    colours = colours_of(each.base for each in contenders)
    figure = Figure((8.8, max(6.2, 0.2 * len(contenders) + 1)))
    margins = {"left": 0.085, "right": 0.66, "top": 0.94, "bottom": 0.09, "hspace": 0.07}
    top, bottom = figure.subplots(2, height_ratios=(3.2, 1), gridspec_kw=margins)
    _overlay(
        top,
        bottom,
        contenders,
        lambda each: colours[each.base],
        lambda each: each.name,
        "All candidates",
    )
    top.legend(
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        title="Calibration error, in points",
        alignment="left",
        handlelength=3,
    )
    return figure


@drawn
def before_and_after_figure(contenders: Sequence[Contender]) -> Figure:
    """Draw a panel for each base model, with a curve for each of its calibrators."""
    bases = list(dict.fromkeys(each.base for each in contenders))
    colours = colours_of(bases)

    def colour_of(contender: Contender) -> str:
        # Before calibration is black, so that the model's colour shows what ships.
        return INK if contender.method == "raw" else colours[contender.base]

    columns = min(2, len(bases))
    rows = -(-len(bases) // columns)
    figure = Figure((4.4 * columns, 4.4 * rows))
    for base, panel in zip(
        bases, figure.subfigures(rows, columns, squeeze=False).flat, strict=False
    ):
        margins = {"left": 0.17, "right": 0.94, "top": 0.92, "bottom": 0.12, "hspace": 0.09}
        top, bottom = panel.subplots(2, height_ratios=(3, 1), gridspec_kw=margins)
        own = [each for each in contenders if each.base == base]
        _overlay(top, bottom, own, colour_of, lambda each: each.method, plain(base))
        top.legend(loc="upper left", handlelength=3)
    return figure


@drawn
def subgroup_figure(table: pd.DataFrame, colour: str) -> Figure:
    """Draw each subgroup's gap with its interval, coloured by its verdict."""
    table = table[table["status"] != TOO_FEW]
    figure = Figure((8.8, 0.9 + 0.26 * len(table)), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(table))
    by_verdict = {"calibrated": colour, "inconclusive": GREY, "miscalibrated": RAISES}
    shades = [by_verdict[verdict] for verdict in table["verdict"]]
    ax.hlines(places, 100 * table["gap_low"], 100 * table["gap_high"], colors=shades)
    ax.scatter(100 * table["gap"], places, color=shades, s=22)
    ax.axvline(0, color=GREY, linewidth=0.8)
    labels = [
        f"{plain(group.column, 22)}: {plain(group.group, 22)}" for group in table.itertuples()
    ]
    ax.set_yticks(places, labels)
    ax.set(xlabel="Happened less predicted, in points", ylim=(len(table) - 0.5, -0.5))
    return figure


@drawn
def net_benefit_figure(
    name: str, table: pd.DataFrame, threshold: float | None, colour: str
) -> Figure:
    """Draw the decision curve, beside acting on all and on none."""
    figure, (ax,) = _grid(1, 1, (8.8, 3.4))
    thresholds = table["threshold"]
    model, everyone = 100 * table["model"], 100 * table["act_on_all"]
    ax.plot(thresholds, model, color=colour, linewidth=1.8, label=f" {plain(name)}")
    ax.plot(thresholds, everyone, color=GREY, linestyle="--", label=" Act on all")
    ax.axhline(0, color=INK, linewidth=0.8, label=" Act on none")
    if threshold is not None:
        ax.axvline(threshold, color=INK, linestyle=":", label=" Your threshold")
    best = max(model.max(), everyone.max(), 0.1)
    ax.set(
        xlabel="Act from this probability up",
        ylabel="Net benefit in 100 rows",
        ylim=(-0.15 * best, 1.1 * best),
    )
    ax.locator_params(axis="y", nbins=6, steps=[1, 2, 5, 10])
    probability_axis(ax, "x", 1)
    ax.legend(loc="upper right")
    return figure
