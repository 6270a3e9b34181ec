"""A model's nights, one after the other."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calibrant.reporting.style import GREY, INK, LOWERS, RAISES, as_percent, drawn

_PANELS = {
    "Probability": {
        "mean_probability": "Predicted",
        "outcome_rate": "Happened",
        "mean_confidence": "Confidence",
    },
    "Calibration error": {
        "calibration_error": "Measured",
        "calibration_error_floor": "Noise floor",
    },
    "AUC": {"roc_auc": "Measured", "estimated_roc_auc": "Implied"},
}
_LINES = ((LOWERS, "-"), (INK, "--"), (GREY, ":"))


def alerts_of(night: dict[str, Any]) -> dict[str, str]:
    """What each check that alerted found."""
    return {each["name"]: each["detail"] for each in night["checks"] if each["status"] == "alert"}


def timeline_table(nights: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """One row for each night's summary."""
    table = pd.DataFrame(
        {
            "night": number,
            "status": night["status"],
            "version": night["model_version"],
            "alerts": ", ".join(alerts_of(night)),
        }
        | night["metrics"]
        for number, night in enumerate(nights, 1)
    )
    metrics = [name for panel in _PANELS.values() for name in panel]
    shown = ["night", "status", "version", "alerts", "rows", "outcomes", *metrics]
    return table.reindex(columns=shown).astype(dict.fromkeys(metrics, float))


@drawn
def timeline_figure(table: pd.DataFrame) -> Figure:
    figure = Figure((8.8, 5.8))
    margins = {"left": 0.085, "right": 0.82, "top": 0.95, "bottom": 0.09, "hspace": 0.32}
    axes = figure.subplots(len(_PANELS), sharex=True, gridspec_kw=margins)
    changes = table["night"][table["version"] != table["version"].shift()][1:]
    for ax, (title, lines) in zip(axes, _PANELS.items(), strict=True):
        for (metric, label), (colour, style) in zip(lines.items(), _LINES, strict=False):
            if len(known := table.dropna(subset=metric)):
                ax.plot(
                    known["night"],
                    known[metric],
                    color=colour,
                    linestyle=style,
                    marker="o",
                    markersize=3,
                    label=label,
                )
        whole = ax.get_xaxis_transform()
        if alerts := [(night - 0.5, 1) for night in table["night"][table["status"] == "alert"]]:
            ax.broken_barh(
                alerts,
                (0, 1),
                transform=whole,
                color=RAISES,
                alpha=0.12,
                linewidth=0,
                label="Alert",
            )
        if len(changes):
            ax.vlines(
                changes - 0.5,
                0,
                1,
                transform=whole,
                color=GREY,
                linewidth=0.6,
                label="New champion",
            )
        if ax.get_legend_handles_labels()[0]:
            ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
        ax.set_title(title)
    for ax in axes[:2]:
        ax.set_ylim(bottom=0)
        ax.yaxis.set_major_formatter(as_percent())
    axes[-1].set(xlabel="Night", xlim=(0.5, len(table) + 0.5))
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
