"""A model's nights, one after the other."""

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
_EVENTS = {"Built": (GREY, ":"), "Promoted": ("#009E73", "-"), "Rolled back": (RAISES, "--")}
_MOST_MARKED = 60


def timeline_table(nights: Sequence[PastNight]) -> pd.DataFrame:
    """Give one row for each night."""
    table = pd.DataFrame(
        {"night": number, "date": f"{night.at.astimezone():%Y-%m-%d}"}
        | night.model_dump(include={"status", "version", "challenger", "judged", "promoted"})
        | {"alerts": ", ".join(night.alerts)}
        for number, night in enumerate(nights, 1)
    )
    metrics = pd.DataFrame(
        [night.metrics for night in nights], columns=TIMELINE_METRICS, dtype=float
    )
    counts = dict.fromkeys(["rows", "outcomes"], int)
    return table.fillna("").join(metrics.fillna(dict.fromkeys(counts, 0)).astype(counts))


def story_of(table: pd.DataFrame) -> pd.DataFrame:
    """Give the ``night``, ``date``, ``kind`` and ``text`` of each event, in order."""
    events, champions, before = list[tuple[Any, ...]](), list[str](), list[str]()

    def crown(version: str, how: str) -> list[tuple[str, str]]:
        if not version or champions[-1:] == [version]:
            return []
        kind, is_first = "Rolled back" if version in champions else "Promoted", not champions
        champions.append(version)
        again = " again" * (kind == "Rolled back")
        return [] if is_first else [(kind, f"Version {version} is the champion{again}{how}.")]

    for night in table.itertuples():
        found, alerts = (
            crown(night.version, ", by hand"),
            night.alerts.split(", ") * bool(night.alerts),
        )
        found += [("Failed", "The night did not finish.")] * (night.status == "failed")
        for kind, these, others in (("Opened", alerts, before), ("Closed", before, alerts)):
            names = [name for name in these if name not in (*others, "night")]
            found += [(kind, f"The alert on {', '.join(names)}.")] * bool(names)
        found += [("Judged", night.judged)] * bool(night.judged)
        found += [("Built", f"Version {night.challenger} is the challenger.")] * bool(
            night.challenger
        )
        found += crown(night.promoted, ", automatically")
        events, before = events + [(night.night, night.date, *each) for each in found], alerts
    return pd.DataFrame(events, columns=["night", "date", "kind", "text"])


@drawn
def timeline_figure(table: pd.DataFrame) -> list[Figure]:
    """Draw each measure by night, with the alerts shaded and the changes of version marked."""
    panels = _PANELS | (_OF_SEVERAL_CLASSES if table["mean_probability"].isna().all() else {})
    figures = [_panel(table, story_of(table), title, lines) for title, lines in panels.items()]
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


def _panel(table: pd.DataFrame, story: pd.DataFrame, title: str, lines: dict[str, str]) -> Figure:
    figure, (ax,) = panel(1.5, left=0.65, top=0.75)
    for (metric, label), (colour, style) in zip(lines.items(), _LINES, strict=False):
        if len(known := table.dropna(subset=metric)):
            is_guide = metric.endswith(("_limit", "_floor"))
            # A night without a value breaks the line, so a lone value needs its marker.
            is_lone = table[metric].shift(1).isna() & table[metric].shift(-1).isna()
            marked = is_lone | (len(known) <= _MOST_MARKED and not is_guide)
            look = {"color": colour, "label": label, "ms": 3, "markevery": marked.tolist()}
            ax.plot(table["night"], table[metric], style + "o", **look)
    if not ax.lines:
        ax.text(0.5, 0.5, "Nothing yet", transform=ax.transAxes, ha="center", color=GREY)
        ax.tick_params(left=False, labelleft=False)
    _mark(ax, table, story)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=3,
            borderpad=0,
            columnspacing=1,
            handlelength=1.4,
            labelspacing=0.2,
        )
    ax.set_title(title, pad=36)
    dates = dict(zip(table["night"], table["date"], strict=True))
    ax.set_xlim(0.5, len(table) + 0.5)
    ax.set_xticks(np.unique((len(table) * np.array([0.1, 0.5, 0.9])).astype(int) + 1))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda night, _: dates.get(night, "")))
    return figure


def _mark(ax: Axes, table: pd.DataFrame, story: pd.DataFrame) -> None:
    """Shade the nights with an open alert, and draw a line where a version came or went."""
    whole, nights = ax.get_xaxis_transform(), table["night"]
    if alerts := [(night - 0.5, 1) for night in nights[table["alerts"] != ""]]:
        look: dict[str, Any] = {
            "color": RAISES,
            "alpha": 0.13,
            "linewidth": 0,
            "antialiased": False,
        }
        ax.broken_barh(alerts, (0, 1), transform=whole, label="Alert open", **look)
    for kind, (colour, style) in _EVENTS.items():
        if len(at := story["night"][story["kind"] == kind]):
            # What a night did comes after its rows, and what a person did before them.
            own = (
                table.set_index("night")["challenger" if kind == "Built" else "promoted"][at] != ""
            )
            look = {"color": colour, "linestyle": style, "linewidth": 1.4, "label": kind}
            ax.vlines(
                at + np.where(own & (kind != "Rolled back"), 0.45, -0.45),
                0,
                1,
                transform=whole,
                **look,
            )
