"""The wait for the first fit of `calibrant demo`, and for its end, in turns with the first release.

python -m benchmarks.waiting [ROUNDS]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.harness import ROOT, show, unpack_release


def wait_of(code: Path, folder: Path) -> dict[str, float]:
    """Time the demo. That its flow has read the table is its last word before a fit."""
    folder.mkdir(exist_ok=True)
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "calibrant", "demo"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(code)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as demo:
        reads = [time.perf_counter() - start for line in demo.stderr if " s  Read " in line]
    assert demo.returncode == 0, "the demo failed"
    return {"first fit, s": reads[0], "end, s": time.perf_counter() - start}


if __name__ == "__main__":
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        codes = {"release": unpack_release(Path(scratch, "release")), "today": ROOT}
        for code in codes.values():
            subprocess.run([sys.executable, "-m", "compileall", "-q", code / "calibrant"])
        for number in range(int(sys.argv[1]) if sys.argv[1:] else 3):
            for state in ("new", "used"):
                for name, code in codes.items():
                    wait = wait_of(code, Path(scratch, f"{name}-{number}"))
                    found.append({"folder": state, "code": name} | wait)
                    print(found[-1], file=sys.stderr)
    show("The wait", pd.DataFrame(found).groupby(["folder", "code"]).median().reset_index())
