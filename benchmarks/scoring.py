"""Scoring at scale: memory, a write that is killed, a Dask cluster, and scikit-learn beside it.

Each job is a process of its own. It needs PostgreSQL's programs, as the tests do.

    python -m benchmarks.scoring --rows 10000000 --sql-rows 1000000
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, chdir, suppress
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sql
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.harness import config_of, show, winner_of
from calibrant.columns.table import Table
from calibrant.config import make_config
from calibrant.models.storage import save_model
from calibrant.servers.processes import HOST, claim_port
from tests.services import BIN, PASSWORD, postgres_server, started

PEER = """
import sys, joblib, pandas as pd, sqlalchemy
rows, model = pd.read_parquet("some.parquet"), joblib.load("peer.joblib")
scores = pd.DataFrame(model.predict_proba(rows.drop(columns="id")), columns=["good", "bad"])
scores.insert(0, "id", rows["id"].astype(str))
scores.assign(prediction=scores.idxmax(axis=1, numeric_only=True), model_version="1").to_sql(
    "peer", sqlalchemy.create_engine(sys.argv[1]), index=False, chunksize=50_000
)
"""


def train() -> pd.DataFrame:
    """Save boosting with Platt's calibrator from both libraries, and give the demo's features."""
    config = make_config(config_of("credit"), {"models": ["boosting"], "calibrators": ["platt"]})
    frame = pd.read_csv(config.data.path)
    model = winner_of(Table(frame), config)
    save_model(model, Path("model"))
    features = frame[list(model.schema.names)]
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    texts = (encoder, make_column_selector(dtype_exclude="number"))
    peer = make_pipeline(
        make_column_transformer(texts, remainder="passthrough"),
        CalibratedClassifierCV(HistGradientBoostingClassifier(), ensemble=False),
    )
    joblib.dump(peer.fit(features, frame[config.data.target]), "peer.joblib")
    return features


def write_rows(features: pd.DataFrame, rows: int, path: str) -> None:
    rng, table = np.random.default_rng(0), pa.Table.from_pandas(features)
    with pq.ParquetWriter(path, table.schema.append(pa.field("id", pa.int64()))) as writer:
        for start in range(0, rows, 250_000):
            ids = np.arange(start, min(rows, start + 250_000))
            part = table.take(rng.integers(len(table), size=len(ids)))
            writer.write_table(part.append_column("id", pa.array(ids)))


def measure(job: str, rows: int, command: list, kill_when: Callable = lambda: False) -> dict:
    """Run a command, and give the time and the memory of its own process."""
    start, peak, cpu = time.perf_counter(), 0, 0.0
    with started([sys.executable, *command], Path("log")) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak, cpu = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
            if kill_when():
                process.kill()
            time.sleep(0.05)
    assert process.returncode in (0, -9), Path("log").read_text()
    return {
        "job": job,
        "rows": f"{rows:,}",
        "seconds": time.perf_counter() - start,
        "CPU seconds": cpu,
        "rows a CPU second": rows / cpu,
        "peak GB": peak / 2**30,
    }


def predict(source: str, *arguments: str) -> list[str]:
    return ["-m", "calibrant", "predict", source, "--model=model", "--id=id", *arguments]


def to_parquet(rows: int) -> list[dict]:
    found = [measure("Parquet to Parquet", rows, predict("all.parquet", "--output=here.parquet"))]
    address = f"tcp://{HOST}:{(port := claim_port())}"
    local = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    worker = ["worker", address, "--nthreads", 1, "--no-nanny"]
    with ExitStack() as stack:
        for number, arguments in enumerate([["scheduler", "--port", port], worker, worker]):
            stack.enter_context(started([BIN / "dask", *arguments, *local], Path(f"{number}.log")))
        command = predict("all.parquet", "--output=there.parquet", f"--set=compute.dask={address}")
        found.append(measure("The same on two Dask workers: the client", rows, command))
    same = pq.read_table("here.parquet").equals(pq.read_table("there.parquet"))
    print(f"The cluster gave the same scores: {same}")
    return found


def to_postgres(rows: int) -> list[dict]:
    with postgres_server() as port:
        os.environ["PGPASSWORD"] = PASSWORD
        engine = sql.create_engine(url := f"postgresql://postgres@{HOST}:{port}/postgres")

        def ask(query: str) -> tuple:
            with engine.connect() as connection:
                return tuple(connection.exec_driver_sql(query).one())

        def is_doing(statement: str) -> Callable[[], bool]:
            active = f"state = 'active' AND starts_with(query, '{statement}')"
            return lambda: ask(f"SELECT count(*) FROM pg_stat_activity WHERE {active}")[0] > 0

        command = predict("some.parquet", f"--output={url}", "--table=scores")
        for statement in ("COPY", "INSERT"):
            measure("killed", rows, command, is_doing(statement))
            print(f"Killed in {statement}. A table:", sql.inspect(engine).has_table("scores"))
        found = [measure(f"Parquet to PostgreSQL{it}", rows, command) for it in ("", ", again")]
        print("Rows and distinct ids:", ask("SELECT count(*), count(DISTINCT id) FROM scores"))
        return [*found, measure("scikit-learn and to_sql", rows, ["-c", PEER, url])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--sql-rows", type=int, default=1_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        features = train()
        write_rows(features, given.rows, "all.parquet")
        write_rows(features, given.sql_rows, "some.parquet")
        found = [*to_parquet(given.rows), *to_postgres(given.sql_rows)]
    show("Scoring the demo's loans, drawn with replacement", pd.DataFrame(found))


if __name__ == "__main__":
    main()
