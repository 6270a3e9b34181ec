"""This shows a model's nights, one after the other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from calibrant.monitoring.history.state import PastNight
from calibrant.monitoring.summary import TIMELINE_METRICS
from calibrant.reporting.style import GREY, INK, LOWERS, RAISES, as_percent, drawn, panel

_PANELS = {
    "Average probability": {"mean_probability": "Predicted", "outcome_rate": "Happened"},
    "Evidence of miscalibration": {
        "calibration_evidence": "Added up",
        "calibration_evidence_limit": "Alert limit",
    },
    "Calibration error": {
        "calibration_error": "Measured",
        "calibration_error_floor": "Noise floor",
    },
    "AUC": {"roc_auc": "Measured", "estimated_roc_auc": "Implied"},
}
_OF_SEVERAL_CLASSES = {"Average probability": {"mean_confidence": "Likeliest class"}}
_LINES = ((LOWERS, "-"), (INK, "--"))
_MOST_MARKED = 60


def timeline_table(nights: Sequence[PastNight]) -> pd.DataFrame:
    """Give one row for each night."""
    table = pd.DataFrame(
        {"night": number, "date": f"{night.at.astimezone():%Y-%m-%d}"}
        | night.model_dump(include={"status", "version", "challenger", "promoted"})
        | {"alerts": ", ".join(night.alerts)}
        for number, night in enumerate(nights, 1)
    )
    metrics = pd.DataFrame(
        [night.metrics for night in nights], columns=TIMELINE_METRICS, dtype=float
    )
    counts = dict.fromkeys(["rows", "outcomes"], int)
    return table.fillna("").join(metrics.fillna(dict.fromkeys(counts, 0)).astype(counts))


@drawn
def timeline_figure(table: pd.DataFrame) -> list[Figure]:
    """Draw each measure by night, with the alerts shaded and the promotions marked."""
    panels = _PANELS | (_OF_SEVERAL_CLASSES if table["mean_probability"].isna().all() else {})
    figures = [_panel(table, title, lines) for title, lines in panels.items()]
    axes = [figure.axes[0] for figure in figures]
    if table["calibration_evidence"].max() > 3 * table["calibration_evidence_limit"].max():
        axes[1].set_yscale("symlog", linthresh=10)
        axes[1].yaxis.set_major_formatter("{x:,.0f}")
    for ax in axes[:3]:
        ax.set_ylim(0, ax.get_ylim()[1] * 1.1)
    low, high = axes[3].get_ylim()  # Or a move of a thousandth would fill the panel.
    axes[3].set_ylim(low - 0.04, min(high + 0.04, 1.005))
    for ax in axes[:3:2]:
        ax.yaxis.set_major_formatter(as_percent())
    return figures


def _panel(table: pd.DataFrame, title: str, lines: dict[str, str]) -> Figure:
    figure, (ax,) = panel(1.5, left=0.65, top=0.75)
    for (metric, label), (colour, style) in zip(lines.items(), _LINES, strict=False):
        if len(known := table.dropna(subset=metric)):
            most = 1 if metric.endswith(("_limit", "_floor")) else _MOST_MARKED
            marker = "o" * (len(known) <= most)
            ax.plot(known["night"], known[metric], style + marker, color=colour, label=label, ms=3)
    if not ax.lines:
        ax.text(0.5, 0.5, "Nothing yet", transform=ax.transAxes, ha="center", color=GREY)
        ax.tick_params(left=False, labelleft=False)
    _mark(ax, table)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderpad=0, labelspacing=0.2)
    ax.set_title(title, pad=36)
    dates = dict(zip(table["night"], table["date"], strict=True))
    ax.set_xlim(0.5, len(table) + 0.5)
    ax.set_xticks(np.unique((len(table) * np.array([0.1, 0.5, 0.9])).astype(int) + 1))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda night, _: dates.get(night, "")))
    return figure


def _mark(ax: Axes, table: pd.DataFrame) -> None:
    """Shade the nights with an open alert, and draw a line after each champion's last night."""
    whole, nights, version = ax.get_xaxis_transform(), table["night"], table["version"]
    if alerts := [(night - 0.5, 1) for night in nights[table["alerts"] != ""]]:
        look: dict[str, Any] = {
            "color": RAISES,
            "alpha": 0.13,
            "linewidth": 0,
            "antialiased": False,
        }
        ax.broken_barh(alerts, (0, 1), transform=whole, label="Alert open", **look)
    following = version.shift(-1).fillna(table["promoted"])
    if len(last := nights[(following != "") & (following != version)]):
        look = {"color": "#009E73", "linewidth": 1.4}
        ax.vlines(last + 0.47, 0, 1, transform=whole, label="Promotion", **look)
