"""This logs a night's run, with its rivals and its challenger as child runs."""

from collections.abc import Sequence

from calibrant.evaluation.summary import CandidateSummary
from calibrant.monitoring.challengers.judging import ChallengerResult
from calibrant.monitoring.summary import LoggedNight
from calibrant.reporting.nights import run_name
from calibrant.reporting.style import GREY, RAISES
from calibrant.reporting.text import escaped
from calibrant.tracking import registry
from calibrant.tracking.mlflow_models import log_model
from calibrant.tracking.runs import DESCRIPTION, Run, find_run
from calibrant.tracking.store import Store
from calibrant.tracking.views import describe_latest, on_any_host, save_nights, save_ranking
from calibrant.tracking.watched import COMPARISON, Watched

_GREEN = "#009E73"


def log_status(run: Run, name: str, status: str, has_alert: bool = False) -> None:
    """Let a night's name and colour show its status in the list of runs."""
    colour = RAISES if has_alert else _GREEN if status == "ok" else GREY
    run.log(tags={"status": status, "mlflow.runName": name, "mlflow.runColor": colour})


def log_summary(run: Run, summary: LoggedNight, description: str) -> None:
    """Log a night's metrics, description and status."""
    run.log(summary.metrics, {"model_version": summary.model_version}, {DESCRIPTION: description})
    log_status(run, run_name(summary), summary.status, bool(summary.open_alerts))
    if not summary.batches:
        report, nights = on_any_host(run.report_link), on_any_host(save_nights(run))
        links = f"[Report]({report}) · [All nights]({nights})"
        describe_latest(run, "night", f"{escaped(run_name(summary))}. {links}")


def log_rivals(run: Run, candidates: Sequence[CandidateSummary]) -> None:
    """Log each candidate's metrics on tonight's outcomes."""
    for each in candidates:
        with run.child(each.name, "rescored") as child:
            tags = {"verdict": each.verdict}
            child.log({"rank": each.rank} | each.metrics, tags=tags)
    if candidates:
        save_ranking(run, "Candidates on the latest outcomes", "rescored")


def log_challenger(run: Run, watched: Watched, challenger: ChallengerResult) -> str:
    """Register a challenger that was built tonight, as yet with no alias, and give its version."""
    model = challenger.model
    with run.child(model.name, "challenger") as child:
        origin = f"version {watched.champion.number}, made to {model.provenance.origin}"
        card = escaped(f"{model.name}: {origin}. {challenger.detail}")
        child.log(tags={DESCRIPTION: card, COMPARISON: watched.comparison or ""})
        log_model(child, model)
    return registry.new_version(run.store, watched.owner.name, child.id)


def log_delivery(store: Store, run_id: str | None, outcome: str) -> None:
    """Record on a night's run, if MLflow still has it, what became of its message."""
    if (run := find_run(store, run_id)) and run.info.lifecycle_stage == "active":
        store.client.set_tag(run.info.run_id, "webhook", outcome)
