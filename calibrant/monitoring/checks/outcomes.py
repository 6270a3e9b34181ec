"""This runs the checks that need outcomes."""

from dataclasses import dataclass, field

from calibrant.monitoring.checks.calibration import (
    Stream,
    check_calibration,
    check_subgroups,
    streams_of,
)
from calibrant.monitoring.checks.discrimination import check_discrimination
from calibrant.monitoring.checks.labelled import Labelled
from calibrant.monitoring.checks.results import CheckResult, guarded, passed, waiting
from calibrant.monitoring.watch import Watch

OUTCOME_CHECKS = ("calibration", "discrimination", "subgroups")


@dataclass(eq=False)
class OutcomeFindings:
    """This is what the outcome checks found."""

    checks: list[CheckResult] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    off: Stream | None = None
    """The evidence that the champion is miscalibrated, if it is."""


def check_outcomes(watch: Watch, labelled: Labelled) -> OutcomeFindings:
    """Judge the champion by its mature outcomes, if enough of them are new."""
    found = OutcomeFindings()

    def calibration() -> CheckResult:
        worst = streams_of(watch, labelled, grouped=False)[0]
        found.metrics["calibration_evidence"] = worst.test.evidence
        found.metrics["calibration_evidence_limit"] = worst.test.limit
        found.off = worst if worst.test.is_off else None
        return check_calibration(worst, labelled.predictions(watch).headline(), watch)

    checks = {
        "calibration": calibration,
        "discrimination": lambda: check_discrimination(labelled.predictions(watch), watch),
        "subgroups": lambda: check_subgroups(streams_of(watch, labelled, True), bool(found.off)),
    }
    if not watch.roles.subgroups:
        del checks["subgroups"]
    if labelled.records is not None:
        found.checks = [guarded(name, check) for name, check in checks.items()]
    else:
        wanted = (
            f"Waiting for {watch.settings.min_outcomes} new outcomes, not nearly all of one class."
        )
        why = "The known outcomes are no fair sample." if labelled.is_biased else wanted
        found.checks = [waiting(name, why) for name in checks]
    can_judge = labelled.usable and not labelled.is_biased
    found.checks.append((passed if can_judge else waiting)("outcomes", labelled.coverage))
    return found
