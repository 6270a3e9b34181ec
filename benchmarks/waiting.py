"""What the everyday commands cost on Telco, in turns with the code of an earlier commit.

python -m benchmarks.waiting [COMMIT [ROUNDS]]
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness import DATA, ROOT, TABLES, show

TELCO = DATA / TABLES["telco"][0]
CONFIG = """
name: telco
data: {{path: {path}, target: Churn, id: customerID}}
compute: {{cache_mb: 0}}
"""
NIGHT_ROWS = 200


def code_of(commit: str, folder: Path) -> Path:
    """Take a commit's code from git, and give the folder to put on ``PYTHONPATH``."""
    archive = ["git", "-C", str(ROOT), "archive", commit, "calibrant", "flows", "tasks"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(archive))) as files:
        files.extractall(folder, filter="data")
    return folder


def cost_of(code: Path, folder: Path, *arguments: str) -> dict[str, float]:
    """Run a command, and measure it with the servers and workers that it starts."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-u", "-m", "calibrant", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(code)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    arrivals = [time.perf_counter() - start for _ in process.stdout]
    _, status, used = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0, f"{arguments} failed"
    return {
        "CPU seconds": used.ru_utime + used.ru_stime,
        "seconds to the result": arrivals[0] if arrivals else float("nan"),
        "seconds to the end": time.perf_counter() - start,
    }


def one_round(code: Path, folder: Path, number: int) -> Iterator[dict]:
    """Train, watch a night of new customers, and score ten of them."""
    night = pd.read_csv(TELCO).sample(NIGHT_ROWS, random_state=number)
    night = night.assign(customerID=night["customerID"] + f"-{number}")
    (folder / "incoming").mkdir(parents=True, exist_ok=True)
    (folder / "telco.yaml").write_text(CONFIG.format(path=TELCO))
    night.to_csv(folder / f"incoming/{number}.csv", index=False)
    night[:10].to_csv(folder / "ten.csv", index=False)
    for work, command in {
        "The default job": "run --config telco.yaml",
        "A small night": "monitor incoming --model telco",
        "predict, by name": f"predict ten.csv --model telco --output scores-{number}.csv",
    }.items():
        yield {"work": work} | cost_of(code, folder, *command.split())


def megabytes(folder: Path) -> float:
    return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file()) / 1e6


def study(commit: str = "HEAD", rounds: str = "3") -> None:
    """Show the medians in a used folder. The first round makes the stores and compiles code."""
    found, disk = [], {}
    with tempfile.TemporaryDirectory() as scratch:
        codes = {commit: code_of(commit, Path(scratch, "code")), "today": ROOT}
        for number in range(int(rounds) + 1):
            for name, code in codes.items():
                folder = Path(scratch, name)
                costs = [{"code": name} | each for each in one_round(code, folder, number)]
                print(*costs, sep="\n", file=sys.stderr)
                found += costs if number else []
                disk.setdefault(name, megabytes(folder / "mlruns"))
    medians = pd.DataFrame(found).groupby(["work", "code"], sort=False).median()
    show("In a used folder", medians.sort_index().reset_index())
    show("MB in mlruns after the first round", pd.DataFrame([disk]))


if __name__ == "__main__":
    study(*sys.argv[1:])
