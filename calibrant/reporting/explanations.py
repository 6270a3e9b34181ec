"""Figures of SHAP values and LIME's rules."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrow
from matplotlib.ticker import FuncFormatter

from calibrant.data.schema import Column
from calibrant.explanation.shapley import Contributions
from calibrant.explanation.study import Case
from calibrant.explanation.surrogate import quality_of
from calibrant.reporting.cases import describe_lime
from calibrant.reporting.style import (
    GREY,
    INK,
    LOWERS,
    RAISES,
    as_percent,
    drawn,
    inches_of,
    plain,
    shortened,
)

_MOST_COLUMNS = 12
_MOST_LEVELS = 8
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [LOWERS, "#c9b8c4", RAISES])


def _room_for(labels: list[str]) -> float:
    """The inches that tick labels need. A layout engine would draw the figure twice."""
    return 0.3 + 1.03 * max(map(inches_of, labels))


def _bars(ax: Axes, labels: list[str], sizes: pd.Series, colours: Any) -> None:
    ax.barh(range(len(labels)), 100 * sizes, color=colours, height=0.7)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


@drawn
def importance_figure(name: str, importance: pd.DataFrame, colour: str) -> Figure:
    top = importance.head(_MOST_COLUMNS)
    labels, height = [plain(column) for column in top["column"]], 1 + 0.24 * len(top)
    figure = Figure((8.8, height))
    figure.subplots_adjust(_room_for(labels) / 8.8, 0.55 / height, 0.97, 1 - 0.35 / height)
    ax = figure.subplots()
    _bars(ax, labels, top["mean_abs_shap"], colour)
    ax.set(title=plain(name), xlabel="Mean effect on the probability, in points")
    return figure


@contextmanager
def _shap_figure() -> Iterator[Figure]:
    """shap draws on pyplot's current figure, and jitters with numpy's global random state."""
    from matplotlib import pyplot

    figure, state = pyplot.figure(), np.random.get_state()
    np.random.seed(0)
    try:
        yield figure
    finally:
        np.random.set_state(state)
        pyplot.close(figure)


def _restyled(
    figure: Figure, labels: list[str], height: float, top: float, bottom: float
) -> Figure:
    for text in figure.findobj(lambda artist: hasattr(artist, "set_fontsize")):
        text.set_fontsize(9.5)  # type: ignore[attr-defined]
    for ax in figure.axes:
        ax.tick_params(labelsize=9.5)
    figure.set_size_inches(8.8, height)
    figure.subplots_adjust((_room_for(labels) + 0.3) / 8.8, bottom / height, 0.95, 1 - top / height)
    return figure


def _in_points(found: Contributions, output: int) -> Any:
    """shap prints two decimals, which would round most of a probability's parts to nothing."""
    import shap

    return shap.Explanation(
        100 * found.shapley[..., output],
        np.full(len(found.rows), 100 * found.base[output]),
        np.where(
            [column.kind == "category" for column in found.schema.columns], np.nan, found.rows
        ),
        feature_names=[plain(name, 28) for name in found.schema.names],
    )


def _most_moved(found: Contributions) -> int:
    return int(np.abs(found.shapley).sum(axis=(0, 1)).argmax())


@drawn
def beeswarm_figure(found: Contributions) -> Figure:
    import shap

    explanation = _in_points(found, output := _most_moved(found))
    warnings.filterwarnings("ignore", "All-NaN slice")  # That is how categories are made grey.
    with _shap_figure() as figure:
        shap.plots.beeswarm(
            explanation,
            _MOST_COLUMNS,
            show=False,
            s=9,
            color=_LOW_TO_HIGH,
            group_remaining_features=False,
        )
    figure.axes[0].set_xlabel(
        f"Effect on the probability of {plain(found.outputs[output])}, in points"
    )
    shown = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    return _restyled(figure, shown, 1.2 + 0.3 * len(shown), 0.2, 0.55)


@drawn
def dependence_figure(found: Contributions) -> Figure:
    positions, output = found.importance().index[:4], _most_moved(found)
    figure = Figure((8.8, 2.9 * -(-len(positions) // 2)), layout="constrained")
    for at, position in enumerate(positions, 1):
        ax = figure.add_subplot(-(-len(positions) // 2), 2, at)
        column, values = found.schema.columns[position], found.rows[:, position]
        effects = 100 * found.shapley[:, position, output]
        label = f"Effect on {plain(found.outputs[output], 14)}, in points"
        ax.set_title(plain(column.name))
        if column.is_discrete:
            texts = pd.Series([column.text(value) for value in values])
            levels = texts.value_counts().index[:_MOST_LEVELS]
            places = levels.get_indexer(texts)
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(places))
            ax.scatter(
                effects[places >= 0], (places + jitter)[places >= 0], s=9, color=LOWERS, alpha=0.6
            )
            ax.set_yticks(range(len(levels)), [plain(level, 18) for level in levels])
            ax.axvline(0, color=GREY, linewidth=0.8)
            ax.set_xlabel(label)
        else:
            ax.scatter(values, effects, s=9, color=LOWERS, alpha=0.6)
            ax.axhline(0, color=GREY, linewidth=0.8)
            ax.locator_params(axis="x", nbins=3 if column.kind == "date" else 5)
            ax.xaxis.set_major_formatter(FuncFormatter(partial(_tick_label, column)))
            ax.set_ylabel(label)
    return figure


def _tick_label(column: Column, value: float, _: int) -> str:
    return column.text(value)[:11]


@drawn
def waterfall_figure(case: Case) -> Figure:
    import shap

    found = case.contributions
    explanation = _in_points(found, output := found.explained_class[0])[0]
    pairs = zip(explanation.feature_names, found.schema.texts_of(found.rows[0]), strict=True)
    labels = [f"{name} = {plain(text, 20)}" for name, text in pairs]
    with _shap_figure() as figure:
        labelled = shap.Explanation(
            explanation.values, explanation.base_values, feature_names=labels
        )
        shap.plots.waterfall(labelled, max_display=9, show=False)
    main, *marks = figure.axes
    for ax in marks:  # shap's own marks for the two ends are formulas, which overlap at our size.
        ax.remove()
    for bar in main.patches:
        if isinstance(bar, FancyArrow):
            bar.set_color(_ours(bar.get_facecolor()))
    for text in main.texts:
        if to_rgb(text.get_color()) != (1, 1, 1):
            text.set_color(_ours(text.get_color()))
    ends = f"from {found.base[output]:.1%} on average to {found.probabilities[0, output]:.1%}"
    main.set_xlabel(f"Probability of {plain(found.outputs[output], 20)} in %: {ends}", loc="right")
    figure.suptitle(plain(case.title, 100), x=0.015, ha="left")
    shown = [label.get_text() for label in main.get_yticklabels()]
    return _restyled(figure, shown, 1.1 + 0.3 * min(9, len(labels)), 0.35, 0.55)


def _ours(colour: Any) -> str:
    """Our colour for shap's red or blue."""
    red, _, blue = to_rgb(colour)
    return RAISES if red > blue else LOWERS


def force_data(case: Case) -> dict[str, Any]:
    """What shap's script draws a force plot from."""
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
    lime = case.lime
    rules = lime.rules.head(_MOST_COLUMNS)
    labels = [  # The column's name is cut first, or a long one would push out the comparison.
        plain(rule.replace(column, shortened(column, 17), 1), 46)
        for column, rule in zip(rules["column"], rules["rule"], strict=True)
    ]
    height = max(2.6, 1.2 + 0.24 * len(rules))
    figure = Figure((8.8, height))
    left, bottom, tall = _room_for(labels) / 8.8, 0.55 / height, 1 - 1.15 / height
    ax = figure.add_axes((left, bottom, 0.68 - left, tall))
    sweep = figure.add_axes((0.78, bottom, 0.2, tall))
    _bars(ax, labels, rules["weight"], np.where(rules["weight"] > 0, RAISES, LOWERS))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_xlabel(f"Effect on {plain(lime.label, 14)}, in points")
    trust = describe_lime(quality_of(lime))
    figure.text(0.015, 1 - 0.25 / height, trust, color=INK if lime.reliable else RAISES)
    sweep.plot(lime.sweep["width"], lime.sweep["fidelity"], color=INK, marker="o", label="R²")
    sweep.plot(
        lime.sweep["width"],
        lime.sweep["stability"],
        color=GREY,
        marker="s",
        linestyle="--",
        label="Stability",
    )
    sweep.axvline(lime.width, color=LOWERS, linewidth=6, alpha=0.2)
    sweep.set(xlabel="Kernel width", ylim=(0, 1.05), yticks=[0, 0.5, 1])
    sweep.yaxis.set_major_formatter(as_percent())
    sweep.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2, columnspacing=1)
    return figure
