"""Whether the reported AUC is the one that new cases get, on generated tables of customers.

python -m benchmarks.customers [honesty] [independent] [panels] [censoring] [cost] [--trials N]
"""

import argparse
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.harness import DATA, config_of, cpu_timed, show, winner_of
from calibrant.columns.table import Table
from calibrant.columns.target import find_target
from calibrant.config import make_config
from calibrant.data.cases import examine_cases, read_cases
from calibrant.data.dataset import load_dataset, make_dataset
from calibrant.data.profile import survey
from calibrant.errors import InputError
from calibrant.own_models.validation import validate_model
from calibrant.parallel import using_threads
from calibrant.training.pipeline import prepare, run_pipeline

START, MONTHS = pd.Period("2021-01", "M"), 36
MODELS = {
    "models": {"forest": {"n_estimators": 30}, "boosting": {}, "logistic": {}},
    "calibrators": ["platt"],
    "evaluation.resamples": 100,
    "evaluation.segments": False,
}
"""Two models that can learn a customer by heart, and one that cannot."""
IDS = {"named": "customer_id", "unnamed": "ref", "a plain number": "nr", "absent": None}
TIMES = {"named": "snapshot_date", "unnamed": "d", "absent": None}


@dataclass(frozen=True)
class Book:
    """A firm's customers, each with a row a month until it leaves or has had so many."""

    rows_each: int = 12
    id: str = "named"
    time: str = "named"
    horizon: int = 6
    """In months. At 0, an outcome is known at once."""
    drift: bool = False
    censoring: bool = False
    customers: int = 1500

    def table(self, seed: int) -> pd.DataFrame:
        """Export the book after its last month, with the outcomes that are known by then."""
        rows = self._months(seed).query("month < @MONTHS")
        seen = (MONTHS - 1 - rows["month"]) * 30.4 if self.horizon else np.inf
        seen = np.minimum(seen, rows["lost"] if self.censoring else self.horizon * 30)
        left = np.where(rows["days"] <= seen, "yes", "no")
        rows = rows.assign(left=left, days=np.minimum(rows["days"], seen).round())
        return rows[[*self._columns, *["days"] * self.censoring, "left"]].reset_index(drop=True)

    def later(self, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Give the next half year's cases, of old and new customers, and their true risks."""
        rows = self._months(seed).query("month >= @MONTHS")
        return rows[self._columns], rows["risk"].to_numpy()

    @property
    def _columns(self) -> list[str]:
        roles = filter(None, [IDS[self.id], TIMES[self.time]])
        return [*roles, "age", "income", "fee", "contract", "usage"]

    def _months(self, seed: int) -> pd.DataFrame:
        rng, count, span = np.random.default_rng(seed), self.customers, self.horizon * 30
        first = rng.integers(1 - self.rows_each, MONTHS + 6, size=count)
        who = np.repeat(np.arange(count), self.rows_each)
        month = first[who] + (since := np.tile(np.arange(self.rows_each), count))
        age, income, fee, habit, luck = rng.normal(size=(5, count))[:, who]
        contract = rng.integers(3, size=count)[who]
        fading = 1 - self.drift * 0.6 * first[who] / MONTHS
        logit = 0.7 * fading * fee - 0.4 * income - 0.3 * age - 0.5 * contract + 0.3 * habit - 0.6
        risk = expit(logit + (0.8 if span else 1.5) * luck)
        if span:  # A customer leaves once, so the rows of the months before share that outcome.
            days = np.ceil(span * rng.exponential(size=count)[who] / -np.log1p(-risk) - 30 * since)
        else:
            days = (rng.random(len(who)) > risk) * 1.0
        dates = pd.period_range(START, periods=MONTHS + 6).end_time.strftime("%Y-%m-%d")
        frame = pd.DataFrame(
            {
                "customer_id": [f"C{seed}-{number:05}" for number in who],
                "ref": np.array([f"{code:x}z" for code in rng.integers(2**40, size=count)])[who],
                "nr": (1000 + rng.permutation(count))[who],
                "snapshot_date": dates[month.clip(0, MONTHS + 5)],
                "age": (45 + 12 * age).round().astype(int),
                "income": (np.exp(0.4 * income) * 40_000).round(-1),
                "fee": (50 + 15 * fee).round(2),
                "contract": np.array(["monthly", "yearly", "two years"])[contract],
                "usage": (100 + 16 * habit + 12 * rng.normal(size=len(who))).round(1),
                "month": month,
                "risk": risk,
                "days": days,
                "lost": np.ceil(rng.exponential(1.9 * span, len(who))),
            }
        )
        kept = (month >= 0) & (month < MONTHS + 6) & (days >= bool(span))
        return frame.assign(d=frame["snapshot_date"])[kept]

    @property
    def roles(self) -> dict[str, str]:
        """Give every role that the table has, as settings."""
        roles = {"data.id": IDS[self.id], "data.time": TIMES[self.time]}
        if self.censoring or roles["data.time"]:
            roles["data.horizon"] = f"{self.horizon * 30}d"
        roles["data.follow_up"] = "days" if self.censoring else None
        return {key: value for key, value in roles.items() if value}


def outcome_of(book: Book, settings: dict, seed: int, models: dict = MODELS) -> dict:
    """Train with these roles. Give the reported and the true AUC, or else why the run stopped."""
    table, (later, truth) = book.table(seed), book.later(seed)
    if "data.follow_up" not in settings:  # It is known only afterwards, so no user would keep it.
        table = table.drop(columns="days", errors="ignore")
    config = make_config(None, {"data.target": "left", "seed": seed} | models | settings)
    try:
        with using_threads(1):
            winner = run_pipeline(prepare(make_dataset(Table(table), config), config)).winner
    except InputError as error:
        return {"stop": str(error)}
    risks = winner.model.probabilities(winner.model.schema.values_of(later))[:, 1]
    both, weights = np.repeat([1, 0], len(truth)), np.append(truth, 1 - truth)
    return {
        "reported": winner.assessment["roc_auc"],
        "on new cases": roc_auc_score(both, np.tile(risks, 2), sample_weight=weights),
        "risk over truth": risks.mean() / truth.mean(),
    }


def honesty(trials: int) -> None:
    """Draw each factor at random, and set no role in a third of the trials and some in the rest."""
    found = []
    for seed in range(trials):
        rng = np.random.default_rng([seed, 2])
        rows_each, horizon = int(rng.choice([1, 2, 4, 12, 24])), int(rng.choice([0, 3, 6]))
        book = Book(
            rows_each,
            str(rng.choice(list(IDS))),
            str(rng.choice(list(TIMES))),
            horizon,
            drift=bool(rng.random() < 0.5),
            censoring=bool(horizon and rng.random() < 0.3),
            customers={1: 5000, 2: 3000, 4: 2000, 12: 1500, 24: 1200}[rows_each],
        )
        settings = {key: value for key, value in book.roles.items() if rng.random() < 0.6}
        settings = settings if seed % 3 else {}
        roles = " ".join(key.removeprefix("data.") for key in settings)
        found.append(asdict(book) | {"roles": roles} | outcome_of(book, settings, seed))
        print(seed, *found[-1].values(), sep=" | ", flush=True)
    table = pd.DataFrame(found)
    table["excess"] = table["reported"] - table["on new cases"]
    table["stopped"] = table.get("stop", pd.Series("", table.index)).notna()
    names_one = table.get("stop", pd.Series("", table.index)).str.contains(r"data\.|--", na=False)
    table["honest"] = (table["excess"] <= 0.03) | names_one
    rows = [
        {"trials": len(part), "rows a customer": key, "honest or stopped": part["honest"].mean()}
        | {"stopped": part["stopped"].mean(), "mean excess": part["excess"].mean()}
        | {"worst": part["excess"].max()}
        for key, part in [*table.groupby("rows_each"), ("all", table)]
    ]
    show("The reported AUC beside that on new cases", pd.DataFrame(rows))


def independent_rows(kind: str, seed: int, rows: int = 4000) -> pd.DataFrame:
    """Make rows of different people, with a column or a shape that could be taken for repeats."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    x = x.round().clip(-1, 1) if kind == "few distinct rows" else x.round(3)
    frame, logit = pd.DataFrame(x).add_prefix("x"), x[:, 0] - 0.6 * x[:, 1] - 1
    if kind in ("postcodes", "job titles"):
        codes = rng.integers(400, size=rows) if kind == "postcodes" else rng.zipf(1.3, rows) % 900
        frame[kind[:-1].replace(" ", "_")] = [f"K{code}" for code in codes]
        logit += rng.normal(0, 0.7, 900)[codes]
    if kind == "birth dates":
        days = rng.integers(-10_000, 12_000, rows)
        frame["birth_date"] = pd.to_datetime(days, unit="D").strftime("%Y-%m-%d")
        logit += days / 8000
    return frame.assign(left=np.where(rng.random(rows) < expit(logit), "yes", "no"))


KINDS = ("plain", "postcodes", "job titles", "birth dates", "few distinct rows")
PUBLIC = ("telco", "adult", "bank", "german", "hpc", "mammography", "heart", "taiwan")


def independent(trials: int) -> None:
    """Count the stops and groupings. Without either, the split is that of independent rows."""

    def fate(read, *arguments) -> str:
        try:
            return "untouched" if read(*arguments).groups is None else "grouped"
        except InputError:
            return "stopped"

    config = make_config(None, {"data.target": "left"})
    found = [
        (kind, fate(make_dataset, Table(independent_rows(kind, seed)), config))
        for kind in KINDS
        for seed in range(max(1, trials // 10))
    ]
    found += [(name, fate(load_dataset, config_of(name))) for name in PUBLIC if DATA.exists()]
    fates = pd.DataFrame(found, columns=["table", "fate"])
    show("Independent rows", pd.crosstab(fates["table"], fates["fate"]).reset_index())


def panels(_: int) -> None:
    """Run two public panels at default settings, with the target alone and with their groups."""
    pbcseq = {"data.target": "status", "data.positive": 2, "data.drop": "futime"}
    rows = []
    for file, settings, who in (
        ("wagepan", {"data.target": "union"}, "nr"),
        ("pbcseq", pbcseq, "id"),
    ):
        rows.append({"table": file})
        for name, more in (("target alone", {}), ("data.group", {"data.group": who})):
            config = make_config(None, {"data.path": str(DATA / f"{file}.csv")} | settings | more)
            winner = run_pipeline(prepare(load_dataset(config), config)).winner
            rows[-1][name] = winner.assessment["roc_auc"]
    show("Out-of-fold AUC", pd.DataFrame(rows))


def rotterdam() -> pd.DataFrame:
    """Give the Rotterdam cohort the columns of gbsg: the first of a recurrence and a death."""
    raw = pd.read_csv(DATA / "rotterdam.csv")
    return raw[["age", "meno", "grade", "nodes", "pgr", "er", "hormon"]].assign(
        status=np.maximum(raw["recur"], raw["death"]),
        rfstime=np.where(raw["recur"] == 1, raw["rtime"], raw["dtime"]),
    )


def observed_on_gbsg(models: dict) -> float:
    """Train on Rotterdam's raw times, and give the risk at five years that `validate` observes."""
    roles = {"data.target": "status", "data.follow_up": "rfstime", "data.horizon": "5y"}
    model = winner_of(Table(rotterdam()), make_config(None, roles | models))
    gbsg = {"data.path": str(DATA / "gbsg.csv")}
    found = validate_model(model, lambda defaults: make_config(None, gbsg, defaults))
    rows = found.comparison.winner.predictions
    return float(np.average(rows.outcomes, weights=rows.weights))


def censoring(trials: int) -> None:
    """Set the mean risk beside the truth, where about 40% leave before the horizon."""
    book = Book(1, "absent", "absent", censoring=True, customers=4000)
    rows = []
    for seed in range(max(1, trials // 20)):
        table = book.table(seed)
        rows.append(
            {"left early": ((table["left"] == "no") & (table["days"] < 180)).mean()}
            | {"risk over truth": outcome_of(book, book.roles, seed)["risk over truth"]}
        )
    show("Censoring", pd.DataFrame(rows))
    if DATA.exists():
        print(f"\nObserved on gbsg: {observed_on_gbsg(MODELS):.1%}")


def cost(_: int) -> None:
    """Time the search for repeats where it has most to do: with no id."""
    rows, config = [], make_config(None, {"data.target": "left"})
    for each, customers in ((1, 20_000), (1, 200_000), (4, 5000), (4, 50_000)):
        table = Table(Book(each, "absent", "absent", 0, customers=customers).table(0))
        found = survey(table, config.data)
        features = dict(zip(found.schema.columns, found.values.T, strict=True))
        cases = read_cases(
            table, find_target(table["left"], table.notation, config.data, 1), config
        )
        seconds, _ = cpu_timed(partial(examine_cases, cases, features, config, trains=True))
        rows.append({"rows a customer": each, "rows": len(table), "CPU seconds": seconds})
    show("The search for repeats", pd.DataFrame(rows))


if __name__ == "__main__":
    studies = {each.__name__: each for each in (honesty, independent, panels, censoring, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--trials", type=int, default=100)
    chosen = parser.parse_args()
    for name in chosen.studies:
        studies[name](chosen.trials)
