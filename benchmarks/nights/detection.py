"""False alarms where nothing changes, and the nights that it takes to see a change."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import show
from benchmarks.nights import peer
from benchmarks.nights.streams import Stream
from calibrant.evaluation.predictions import Forecast
from calibrant.monitoring.checks.drift import Sample, Worth, confidence
from calibrant.monitoring.checks.results import Strength
from calibrant.monitoring.checks.sequential import cusum, limit_of
from calibrant.monitoring.checks.tallies import bands_of

YEAR, PEERS_NIGHTS, REFERENCE_NIGHTS = 365, 28, 28
CHAMPIONS, TRIALS, PEERS_TRIALS = 10, 100, 3
_BAD_AFTER, _GOOD_AFTER = 5, 30
_MATURING = {"monitor.outcome_delay": f"{_GOOD_AFTER}d"}
QUIET = {
    "Bank, 0.5%": Stream("bank", 1000, rate=0.005, training_rows=15_000),
    "Adult, 1%": Stream("adult", 1000, rate=0.01, training_rows=10_000),
    "Mammography, 2%": Stream("mammography", 500),
    "Bank, 11%": Stream("bank", 2000),
    "Taiwan, 22%": Stream("taiwan", 200),
    "Adult, 24%, with subgroups": Stream(
        "adult", 500, settings={"evaluation.subgroups": "column_10"}
    ),
    "Telco, 27%": Stream("telco", 200, training_rows=3000),
    "Elec2, 30%": Stream("elec", 5000, rate=0.3),
    "Adult, younger at weekends": Stream("adult", 500, weekend="column_1"),
    "Telco, newer at weekends, with the weekday": Stream(
        "telco", 500, training_rows=2500, weekend="tenure", names_the_day=True
    ),
    "Telco, five rows a customer": Stream("telco", 500, repeats=True),
    "Elec2, five rows a customer": Stream("elec", 1000, rate=0.1, repeats=True),
    "Elec2, late, with outcome_delay": Stream("elec", 300, rate=0.2, settings=_MATURING),
    "Mammography, late, with no setting": Stream("mammography", 1000),
}
"""Where outcomes are late, events are known after 5 days and the others after 30."""


def _with_late_outcomes(nights: list[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, Any]]:
    for day, rows in enumerate(nights):
        due = [
            nights[day - delay].query(f"y == {outcome}")[["id", "y"]]
            for outcome, delay in ((1, _BAD_AFTER), (0, _GOOD_AFTER))
            if day >= delay
        ]
        yield rows.drop(columns="y"), pd.concat(due, ignore_index=True) if due else None


def _peers_alerts(stream: Stream, nights: list[pd.DataFrame], features: list[str]) -> pd.DataFrame:
    """Give NannyML four quiet weeks as its reference, and every outcome at once."""

    def scored(days: list[pd.DataFrame]) -> pd.DataFrame:
        rows, model = pd.concat(days, ignore_index=True), stream.champion
        p = model.probabilities(model.schema.values_of(rows))[:, 1]
        return rows[[*features, "y"]].assign(p=p)

    reference = [stream.night(day) for day in range(REFERENCE_NIGHTS)]
    return peer.nannyml_alerts(scored(reference), scored(nights), stream.rows)


def _quiet_year(name: str) -> dict[str, Any]:
    stream = QUIET[name]
    nights = [stream.night(day) for day in range(YEAR)]
    arrivals = _with_late_outcomes(nights) if "late" in name else ((n, None) for n in nights)
    opened, alerting = [], 0
    for night in stream.watch(arrivals):
        opened += ["+".join(new)] if (new := night.changes.opened) else []
        alerting += night.summary.status == "alert"
    found = {"case": name, "rows a night": stream.rows, "new alerts": len(opened)}
    found["nights in alert"] = alerting
    if peer.PYTHON:
        features = list(stream.champion.schema.names)
        both = _peers_alerts(stream, nights[:PEERS_NIGHTS], features).astype(int)
        alerts = both["any"]
        found[f"NannyML's new alerts in {PEERS_NIGHTS}"] = (np.diff(alerts, prepend=0) > 0).sum()
        found["its nights in alert"] = alerts.sum()
        found["on outcomes alone"] = both["outcomes"].sum()
    print(found, opened, file=sys.stderr, flush=True)
    return found


def quiet() -> None:
    """Show the alerts in a year of each case, in which nothing changes."""
    table = pd.DataFrame(map(_quiet_year, QUIET))
    table.loc[len(table)] = ["All", "", *table.iloc[:, 2:].sum()]
    show(f"No drift, {YEAR} nights of each case", table)


def _scored(stream: Stream) -> tuple[np.ndarray, np.ndarray]:
    values = stream.champion.schema.values_of(stream.pool)
    return values, stream.champion.probabilities(values)


def _frames(stream: Stream, drawn: np.ndarray) -> list[pd.DataFrame]:
    return [stream.named(stream.pool.iloc[rows], day) for day, rows in enumerate(drawn)]


def _first_alerts(stream: Stream, drawn: np.ndarray) -> list[float]:
    """Give the night of the first alert in each of ``(trials, nights, rows)`` drawn positions.

    The test runs by itself, for speed. One trial also runs as whole nights, which must agree.
    """
    settings, outcomes = stream.config.monitor, stream.pool["y"].to_numpy()
    band, p = bands_of(stream.champion, settings)[1], _scored(stream)[1][:, 1]

    def first(alerts: Iterable[bool]) -> float:
        return next((night for night, alert in enumerate(alerts, 1) if alert), np.inf)

    found, weights, limit = [], np.ones(stream.rows), limit_of(settings)
    for trial in drawn:
        ratios = [band.ratios(Forecast(outcomes[rows], p[rows], weights)) for rows in trial]
        found.append(first(cusum(ratios[: end + 1], limit).is_off for end in range(len(trial))))
    nights = stream.watch((rows, None) for rows in _frames(stream, drawn[0]))
    assert first("calibration" in night.summary.alerts for night in nights) == found[0]
    return found


def _power(name: str, factor: float, within: int, **case: Any) -> dict[str, Any]:
    ours, theirs = [], []
    for seed in range(CHAMPIONS):
        stream = Stream(**case, seed=seed)
        drawn = stream.draw(stream.odds_times(factor), TRIALS, within, stream.rows)
        ours.append(_first_alerts(stream, drawn))
        if peer.PYTHON:
            nights = _frames(stream, drawn[:PEERS_TRIALS].reshape(-1, stream.rows))
            alerts = _peers_alerts(stream, nights, [])["outcomes"].to_numpy()
            theirs += list(alerts.reshape(-1, within).any(axis=1))
        print(name, np.isfinite(ours[-1]).mean(), np.sum(theirs), file=sys.stderr, flush=True)
    caught = 100 * np.isfinite(ours).mean(axis=1)
    found = {"case": name, "within nights": within, "caught, %": caught.mean()}
    found |= {"by the worst champion": caught.min(), "median nights": np.median(ours)}
    return found | ({"NannyML, %": 100 * np.mean(theirs)} if theirs else {})


def power() -> None:
    """Show how soon a small change in the odds is found, as its evidence adds up."""
    rare = {"table": "adult", "rows": 1000, "rate": 0.01, "training_rows": 10_000}
    rows = [
        _power("A 1% outcome doubles, 1,000 a night", 0.02 / 0.98 * 99, 10, **rare),
        _power("Odds up by half at 25%, 200 a night", 1.5, 15, table="adult", rows=200, rate=0.25),
    ]
    show(f"{CHAMPIONS} champions on Adult, {TRIALS} trials each", pd.DataFrame(rows))


def _sudden(table: str, trials: int) -> dict[str, Any]:
    stream = Stream(table, 1000)
    model, settings, (values, p) = stream.champion, stream.config.monitor, _scored(stream)
    doubled = _first_alerts(stream, stream.draw(stream.odds_times(2), trials, 2, stream.rows))
    nearer = [
        confidence(Sample(model, settings, values[rows], p[rows], Worth())).strength
        for rows in stream.draw((1.5 - p.max(axis=1)) ** 2, trials, stream.rows)
    ]
    return {
        "table": table,
        "odds doubled, within two nights": np.isfinite(doubled).sum(),
        "nearer the boundary, in one night": nearer.count(Strength.FOUND),
    }


def sudden(trials: int = 100) -> None:
    """Show how often a large change is found at once."""
    rows = [_sudden(table, trials) for table in ("adult", "bank", "taiwan", "elec")]
    show(f"Caught in {trials} trials of 1,000 rows a night", pd.DataFrame(rows))
