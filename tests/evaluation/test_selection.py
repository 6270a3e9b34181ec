from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from calibrant import audit
from calibrant.evaluation.selection import Standing, choose, lead_of, standings_of
from calibrant.reporting.text import leaderboard_key, leaderboard_rows
from samples import audited, compared, loans, trained

RNG = np.random.default_rng(0)
MAIN, REST = RNG.normal(size=(2, 5000))
TRUTH = expit(MAIN + REST)
OUTCOMES = (RNG.random(5000) < TRUTH).astype(int)


def test_the_order_is_by_brier_score():
    forecasts = {
        "constant": np.full(5000, OUTCOMES.mean()),
        "bold": expit(1.6 * (MAIN + REST)),
        "partial": expit(0.83 * MAIN),
        "true": TRUTH,
    }
    found = audit(OUTCOMES, forecasts)
    assert found.leaderboard["name"].tolist() == ["true", "bold", "partial", "constant"]
    assert found.tied == [] and "is calibrated" in found.reason


def test_a_blunt_forecast_does_not_win_for_being_calibrated():
    found = audit(OUTCOMES, {"bold": expit(1.6 * (MAIN + REST)), "partial": expit(0.83 * MAIN)})
    assert found.leaderboard["verdict"].tolist() == ["miscalibrated", "calibrated"]
    assert found.reason.startswith("bold wins, but is miscalibrated")
    assert "partial is not miscalibrated, but scores clearly worse" in found.warnings[0]


def test_calibration_decides_among_those_that_the_best_does_not_clearly_beat():
    nearly = expit(0.95 * (MAIN + 0.55 * REST))
    found = audit(OUTCOMES, {"bold": expit(1.6 * (MAIN + REST)), "nearly": nearly})
    assert found.winner == "nearly" and found.leaderboard["brier"].is_monotonic_decreasing


def test_a_lead_that_is_small_beside_its_error_does_not_overcome_a_handicap():
    noise = np.random.default_rng(3).normal(0, 0.1, 5000) + 0.01 * (OUTCOMES - TRUTH)
    frame = pd.DataFrame({"y": OUTCOMES, "steady": TRUTH, "lucky": expit(MAIN + REST + noise)})
    found = {
        each.name: each.assessment for each in audited(frame, None, ["steady", "lucky"]).ranked
    }
    lead, margin = lead_of(found["lucky"], found["steady"], 1, "brier")
    errors = 1.96 * lead / margin
    assert 0 < errors < 1.96 and choose(found).ranked[0] == "lucky"
    assert (
        choose(found, {"lucky": Standing("lucky", {"steady": errors - 0.1})}).ranked[0] == "lucky"
    )
    held_back = choose(found, {"lucky": Standing("lucky", {"steady": errors + 0.1})})
    assert (held_back.ranked[0], held_back.tied) == ("steady", ["lucky"])

    unsure = replace(found["lucky"].judgement, verdict="inconclusive")
    found["lucky"] = replace(found["lucky"], judgement=unsure)
    assert found["steady"].verdict == "calibrated" and choose(found).ranked[0] == "lucky"
    assert choose(found, dict.fromkeys(found, Standing("one model", {}))).ranked[0] == "steady"


def test_steps_and_single_models_get_the_handicaps():
    models = {"models": ["logistic", "tree", "blend"], "calibrators": ["raw", "platt", "isotonic"]}
    found = standings_of(trained(loans(300), models).values())
    assert found["tree+isotonic"].handicaps == {"blend+raw": 0.5, "tree+platt": 1}
    assert found["logistic+platt"].handicaps == {"blend+raw": 0.5}


def test_forecasts_that_the_rows_cannot_tell_apart_are_tied():
    jitter = np.random.default_rng(1).normal(0, 0.02, 5000)
    found = audit(OUTCOMES, {"a": TRUTH, "b": expit(MAIN + REST + jitter)})
    assert {found.winner, *found.tied} == {"a", "b"}
    assert "is tied with it" in found.reason


def test_many_ties_are_counted_and_not_listed():
    p = expit(MAIN)
    found = audit(np.random.default_rng(1).random(len(p)) < p, dict.fromkeys("abcdefg", p))
    assert len(found.tied) == 6 and "6 others are tied" in found.reason


def test_where_none_is_calibrated_the_lowest_brier_score_wins_with_a_warning():
    found = audit(OUTCOMES, {"far": expit(MAIN + REST + 1.5), "near": expit(0.83 * MAIN + 0.4)})
    assert found.winner == "near"
    assert found.warnings[0].startswith("No candidate is calibrated")


def test_the_simplest_of_the_tied_is_named():
    found = compared(
        loans(400), {"models": ["svm", "logistic", "blend"], "calibrators": ["raw", "platt"]}
    )
    assert len(found.tied) > 1 and found.simplest == "logistic+raw"
    assert found.reason.endswith(("the simplest is logistic+raw.", "none is simpler."))


def test_a_rare_outcome_is_ranked_by_log_loss_unless_that_is_infinite():
    truth = expit(MAIN - 4)
    outcomes = (np.random.default_rng(1).random(5000) < truth).astype(int)
    lucky = expit(MAIN - 4 + 0.3 * REST)
    lucky[np.argsort(truth * outcomes)[-4:]] = 0.7
    summary = audited(pd.DataFrame({"y": outcomes, "p": truth, "q": lucky}), columns="pq").summary()
    true, other = summary.candidates
    assert (true.name, summary.ranked_by) == ("p", "log_loss")
    assert other.verdict != "miscalibrated" and other["brier"] < true["brier"]
    assert "Log loss" in leaderboard_rows(summary)[0] and "by log loss" in leaderboard_key(summary)

    rounded = pd.DataFrame({"y": outcomes, "p": truth.round(2), "q": truth.round(1)})
    assert audited(rounded, columns="pq").ranked_by == "brier"
