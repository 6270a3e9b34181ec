"""Figures of SHAP values and LIME's rules.

All are narrow enough to be read on a phone. A wider page puts two side by side.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from calibrant.arrays import Floats
from calibrant.columns.schema import Column
from calibrant.evaluation.study import Case
from calibrant.explanation.shapley import Contributions
from calibrant.explanation.surrogate import quality_of
from calibrant.formatting import exact_percent
from calibrant.reporting.style import (
    GREY,
    INK,
    LOWERS,
    RAISES,
    WIDTH,
    as_percent,
    drawn,
    inches_of,
    panel,
    plain,
    shortened,
)
from calibrant.reporting.text import describe_lime

_MARGIN, _LINE = 0.08, 0.165
"""In inches."""
_LABEL_LETTERS, _LINE_LETTERS = 23, 56
_MOST_COLUMNS, _MOST_STEPS, _MOST_LEVELS = 12, 9, 8
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [LOWERS, "#c9b8c4", RAISES])


def _label(name: str, rest: str = "") -> str:
    """Write a column's name and what is said of it, on two lines where one is too short."""
    whole = f"{name} {rest}".strip()
    if shortened(whole, _LABEL_LETTERS) == whole:
        return plain(whole)
    if not rest:
        name, rest = _halves(name)
    return f"{plain(name, _LABEL_LETTERS)}\n{plain(rest, _LABEL_LETTERS)}"


def _halves(name: str) -> tuple[str, str]:
    """Cut a name between the words nearest to its middle, or else in the middle."""
    middle = len(name) // 2
    gaps = [at + 1 for at, letter in enumerate(name) if letter in " _" and abs(at - middle) < 6]
    cut = min(gaps, key=lambda at: abs(at - middle), default=middle)
    return name[:cut], name[cut:]


def _room_for(labels: Sequence[str]) -> float:
    """Give the inches that tick labels need. A layout engine would draw the figure twice."""
    return 0.2 + 1.03 * max(inches_of(line) for label in labels for line in label.split("\n"))


def _frame(
    figure: Figure, labels: Sequence[str], heading: str, footing: str, right: float = 0.25
) -> None:
    """Size a figure for one row a label, between a heading and a line that names the axis."""
    top = 0.15 + _LINE * len(heading.splitlines())
    height = top + 0.6 + len(labels) * (0.36 if "\n" in "".join(labels) else 0.27)
    figure.set_size_inches(WIDTH, height)
    left = _room_for(labels) / WIDTH
    figure.subplots_adjust(left, 0.6 / height, 1 - right / WIDTH, 1 - top / height)
    figure.text(_MARGIN / WIDTH, 1 - _MARGIN / height, heading, va="top")
    figure.text(1 - _MARGIN / WIDTH, _MARGIN / height, footing, ha="right", va="bottom")


def _bars(
    labels: Sequence[str], sizes: Any, colours: Any, heading: str, footing: str, **options: Any
) -> tuple[Figure, Axes]:
    figure = Figure()
    _frame(figure, labels, heading, footing, options.pop("right", 0.25))
    ax = figure.subplots()
    ax.barh(range(len(labels)), sizes, color=colours, height=0.65, **options)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=4)
    return figure, ax


def _effect_on(label: str) -> str:
    return f"Effect on the probability of {plain(label, 16)}, in points"


@drawn
def importance_figure(name: str, importance: pd.DataFrame, colour: str, classes: int) -> Figure:
    """Draw the columns with the largest mean absolute SHAP values."""
    top = importance.head(_MOST_COLUMNS)
    labels, footing = [*map(_label, top["column"])], "Mean effect on the probability, in points"
    heading = plain(name) + f", the mean over {classes} classes" * (classes > 1)
    return _bars(labels, 100 * top["mean_abs_shap"], colour, heading, footing)[0]


@contextmanager
def _shap_figure() -> Iterator[Figure]:
    """Lend shap a figure. It draws on pyplot's, and jitters with numpy's global random state."""
    from matplotlib import pyplot

    figure, state = pyplot.figure(), np.random.get_state()
    np.random.seed(0)
    try:
        yield figure
    finally:
        np.random.set_state(state)
        pyplot.close(figure)


@drawn
def beeswarm_figure(found: Contributions) -> Figure:
    """Draw every row's SHAP values as dots, coloured by the column's own value."""
    import shap

    output, columns = found.most_moved, found.schema.columns
    explanation = shap.Explanation(
        100 * found.shapley[..., output],
        data=np.where([each.kind in ("category", "text") for each in columns], np.nan, found.rows),
        feature_names=[_label(column.name) for column in columns],
    )
    warnings.filterwarnings("ignore", "All-NaN slice")  # That is how categories are made grey.
    with _shap_figure() as figure:
        shap.plots.beeswarm(
            explanation,
            _MOST_COLUMNS,
            show=False,
            s=7,
            color=_LOW_TO_HIGH,
            color_bar=False,
            group_remaining_features=False,
        )
    (ax,) = figure.axes
    ax.set_xlabel("")
    ax.tick_params(labelsize="medium", labelcolor=INK)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    heading = "Orange dots are high values, blue ones low,\nand grey ones words or blanks"
    _frame(figure, labels, heading, _effect_on(found.outputs[output]))
    return figure


@drawn
def dependence_figure(found: Contributions) -> list[Figure]:
    """Draw the SHAP values of the four weightiest columns against the columns' own values."""
    return [_dependence(found, at, found.most_moved) for at in found.importance().index[:4]]


def _dependence(found: Contributions, position: int, output: int) -> Figure:
    column, values = found.schema.columns[position], found.rows[:, position]
    effects = 100 * found.shapley[:, position, output]
    style: dict[str, Any] = {"color": LOWERS, "alpha": 0.6, "markersize": 3, "markeredgewidth": 0}
    if not column.is_discrete:
        figure, (ax,) = panel(1.7, top=0.5)
        ax.plot(values, effects, "o", **style)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.locator_params(nbins=3 if column.kind == "date" else 4)
        ax.xaxis.set_major_formatter(FuncFormatter(partial(_tick_label, column)))
        ax.set(xlabel=plain(column.name, 40), ylabel="Effect, in points")
    else:
        texts = pd.Series([_level(found, row, position, output) for row in range(len(values))])
        levels = texts.value_counts().index
        labels = [plain(level, 18) for level in levels[:_MOST_LEVELS]]
        labels += [f"{len(levels) - _MOST_LEVELS} others"] * (len(levels) > _MOST_LEVELS)
        places = levels.get_indexer(texts).clip(max=_MOST_LEVELS)
        figure, (ax,) = panel(1.7, left=max(0.8, _room_for(labels)), top=0.5)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(places))
        ax.plot(effects, places + jitter, "o", **style)
        ax.set_yticks(range(len(labels)), labels)
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.locator_params(axis="x", nbins=4)
        ax.set_xlabel("Effect, in points")
    label = plain(found.outputs[output], 16)
    heading = f"{plain(column.name, 40)}\nIts effect on the probability of {label}"
    figure.text(_MARGIN / WIDTH, 0.97, heading, va="top")
    return figure


def _level(found: Contributions, row: int, position: int, output: int) -> str:
    """Name a cell's level, which for a text is the phrase that counted most."""
    if (row, position) not in found.phrases:
        return found.schema.columns[position].text(found.rows[row, position])
    return next(iter(found.phrases[row, position][output]), "(no word)").lower()


def _tick_label(column: Column, value: float, _: int) -> str:
    return column.text(value)[:11]


@drawn
def waterfall_figure(case: Case) -> Figure:
    """Draw the steps from the average probability, at the bottom, to the row's own."""
    found, output = case.contributions, case.contributions.explained_class[0]
    labels, steps = _steps(found, found.shapley[0, :, output])
    base, probability = found.base[output], found.probabilities[0, output]
    ends = probability - np.cumsum(np.append(0, steps))
    heading = (
        f"{plain(case.title, _LINE_LETTERS)}\n"
        f"From {exact_percent(base)} on average to {exact_percent(probability)}"
    )
    footing = f"Probability of {plain(found.outputs[output], 20)}, with steps in points"
    colours = np.where(steps > 0, RAISES, LOWERS)
    figure, ax = _bars(labels, steps, colours, heading, footing, left=ends[1:], right=0.6)
    decimals = 1 if np.abs(steps).max() >= 0.01 else 2
    for at, (step, colour) in enumerate(zip(steps, colours, strict=True)):
        text = f"{100 * step:+.{decimals}f}".replace("-", "\N{MINUS SIGN}")
        ax.text(1.03, at, text, color=colour, va="center", transform=ax.get_yaxis_transform())
    places = np.arange(len(ends))
    ax.vlines(ends, places - 1, places, color=GREY, linewidth=0.8, zorder=0)
    ax.axvline(base, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
    room = max(np.ptp(ends) / 20, 1e-4)
    low, high = ends.min() - room, ends.max() + room
    ticks = np.array(MaxNLocator(4, steps=[1, 2, 5]).tick_values(low, high)).round(9)
    ax.set(xticks=ticks[(ticks >= 0) & (ticks <= 1)], xlim=(low, high))
    ax.xaxis.set_major_formatter(as_percent())
    return figure


def _steps(found: Contributions, shapley: Floats) -> tuple[list[str], Floats]:
    """Label a row's largest SHAP values, and sum the others as one."""
    order = np.argsort(-np.abs(shapley), kind="stable")
    shown, others = np.split(order, [_MOST_STEPS - (len(order) > _MOST_STEPS)])
    texts = found.schema.texts_of(found.rows[0])
    labels = [_label(found.schema.names[at], f"= {texts[at]}") for at in shown]
    if not len(others):
        return labels, shapley[shown]
    labels.append(f"{len(others):,} other columns")
    return labels, np.append(shapley[shown], shapley[others].sum())


def force_data(case: Case) -> dict[str, Any]:
    """Give what shap's script draws a force plot from."""
    import shap

    found, output = case.contributions, case.contributions.explained_class[0]
    plot = shap.plots.force(
        100 * found.base[output],
        100 * found.shapley[0, :, output],
        np.array([shortened(text, 20) for text in found.schema.texts_of(found.rows[0])], object),
        [shortened(name, 28) for name in found.schema.names],
        " ",
    )
    return plot.data | {"plot_cmap": [RAISES, LOWERS], "labelMargin": 20}


@drawn
def lime_figure(case: Case) -> Figure:
    """Draw the weights of LIME's rules, under the measures of how far to trust them."""
    lime, rules = case.lime, case.lime.rules.head(_MOST_COLUMNS)
    labels = [*map(_rule_label, rules["column"], rules["rule"])]
    heading = fill(f"{describe_lime(quality_of(lime))}.", _LINE_LETTERS)
    footing = f"What it adds to this row's chance of {plain(lime.label, 12)}, in points"
    colours = np.where(rules["weight"] > 0, RAISES, LOWERS)
    figure, ax = _bars(labels, 100 * rules["weight"], colours, heading, footing)
    ax.axvline(0, color=GREY, linewidth=0.8)
    figure.texts[0].set_color(INK if lime.reliable else RAISES)
    return figure


def _rule_label(column: str, rule: str) -> str:
    """Put the column on a line of its own, so that a long name cannot push out the comparison."""
    return _label(column, rule.removeprefix(column).strip())
