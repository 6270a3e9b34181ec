"""This says what to do about each kind of alert, and which command to run next."""

from collections.abc import Iterable
from shlex import quote

ADVICE = {
    "fix": (
        "Fix the data: what reaches the model is not what it was trained on. `calibrant inspect "
        "FILE` shows how a file is read. Mend it, keep its ids, and run `calibrant monitor` again."
    ),
    "fix or learn": (
        "Fix the data if these are misspellings. If they are new, learn them with `calibrant run` "
        "on recent rows and `--name {name}`."
    ),
    "deliver": (
        "Fix the data: its source has stopped delivering. Once it delivers again, "
        "`calibrant monitor` catches up."
    ),
    "run again": "Mend what failed, and run `calibrant monitor` again. No row or outcome is lost.",
    "retrain": (
        "Retrain: the model tells the classes apart less well, which no calibrator can mend. If "
        "the data are right, run `calibrant run` on recent rows with `--name {name}`."
    ),
    "recalibrate": (
        "Recalibrate: the probabilities no longer match what happens. Once a challenger is clearly "
        "better, run `calibrant promote {name} challenger`."
    ),
    "mend group": (
        "Retrain: one calibrator for all rows cannot mend a group. Run `calibrant run` on recent "
        "rows with `--name {name}`, and with the group's column as a feature or in calibrate_by."
    ),
    "investigate": (
        "Find out why the rows changed, with `calibrant inspect FILE`. If a source broke, fix the "
        "data. If the change is real, collect outcomes, and recalibrate or retrain if they call "
        "for it. If it is normal, list the column in monitor.ignore."
    ),
}
"""Each remedy has its advice, and they stand in the order in which to take them."""
_OF_THE_MODEL = {"retrain", "recalibrate", "mend group"}


def advice_for(remedy: str | None, name: str) -> str | None:
    """Give the advice of a remedy for the model of that name."""
    return ADVICE[remedy].format(name=quote(name)) if remedy else None


def in_order(remedies: Iterable[str | None], looks_broken: bool) -> list[str]:
    """Order the remedies, the data first, and leave out those that another makes pointless."""
    kept = set(remedies)
    if looks_broken or kept & _OF_THE_MODEL:  # It is known why the rows changed, or what it did.
        kept.discard("investigate")
    if looks_broken and "fix" in kept:  # Nothing is known of the model until the data are right.
        kept -= _OF_THE_MODEL
    return [remedy for remedy in ADVICE if remedy in kept]
