"""Simulated problems whose true probabilities are known."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

Rng = np.random.Generator

FORECASTS: dict[str, Callable[[Rng, int], np.ndarray]] = {
    "flat": lambda rng, rows: rng.uniform(0.01, 0.99, rows),
    "bell": lambda rng, rows: expit(rng.normal(-0.8, 0.9, rows)),
    "two-sided": lambda rng, rows: expit(rng.normal(0, 2.5, rows)),
    "rare": lambda rng, rows: expit(rng.normal(-3.7, 1.2, rows)),
}
"""How the probabilities that a forecast gives are spread. "rare" has 4% positives."""

TRUTHS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "calibrated": lambda p: p,
    "shifted": lambda p: expit(logit(p) + 0.3),
    "over-confident": lambda p: expit(0.7 * logit(p)),
}
"""The true probability of a row, given the forecast's."""

PROBLEMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda x: expit(1.2 * x[:, 0] - 0.8 * x[:, 1] + 0.5 * x[:, 2] - 0.5),
    "curved": lambda x: expit(1.5 * x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + 0.5 * x[:, 3]),
    "steps": lambda x: 0.1 + 0.5 * (x[:, 0] > 0.3) * (x[:, 1] > -0.5) + 0.3 * (x[:, 2] > 0.5),
    "rare": lambda x: expit(1.1 * x[:, 0] + 0.7 * np.abs(x[:, 1]) - 0.6 * x[:, 2] - 4.2),
}
"""The true probability of a row, given its six standard normal features."""


def at_rate(logits: np.ndarray, rate: float) -> np.ndarray:
    """Shift log odds so that their probabilities average this rate."""
    some = logits[:20_000]
    return expit(logits + brentq(lambda shift: expit(some + shift).mean() - rate, -30, 30))


DISTORTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "true": lambda p: p,
    "odds doubled": lambda p: expit(logit(p) + np.log(2)),
    "odds halved": lambda p: expit(logit(p) - np.log(2)),
    "logits times 0.5": lambda p: at_rate(0.5 * logit(p), p.mean()),
    "logits times 1.6": lambda p: at_rate(1.6 * logit(p), p.mean()),
}
"""What a forecast says, given the true probabilities."""


def loans(rows: int, rng: Rng) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw applicants and their true risk, which climbs steeply as debt passes 43% of income."""
    applicants = pd.DataFrame(
        {
            "income": rng.lognormal(10.8, 0.6, rows).round(),
            "debt": rng.lognormal(9.6, 0.8, rows).round(),
            "age": rng.integers(20, 70, rows),
            "savings": rng.lognormal(8, 1.2, rows).round(),
            "years_in_job": rng.exponential(5, rows).round(1),
            "cards": rng.poisson(2, rows),
        }
    )
    burden = (applicants["debt"] / applicants["income"]).to_numpy()
    logits = 3 * expit((burden - 0.43) / 0.04) + 0.4 * burden.clip(0, 2) - 3
    return applicants, expit(logits - 0.02 * (applicants["age"].to_numpy() - 45))
