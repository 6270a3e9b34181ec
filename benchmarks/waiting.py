"""The wait from typing `calibrant demo` to its first fit, in turns with the first release.

python -m benchmarks.waiting [ROUNDS]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.harness import ROOT, show, unpack_release
from calibrant.servers.watchdog import end_with_children


def wait_of(code: Path, folder: Path) -> dict[str, float]:
    """Time the demo until its flow has read the table, which is its last word before a fit."""
    folder.mkdir(exist_ok=True)
    start = time.perf_counter()
    with psutil.Popen(
        [sys.executable, "-m", "calibrant", "demo"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(code)},
        stderr=subprocess.PIPE,
        text=True,
    ) as demo:
        assert any(" s  Read " in line for line in demo.stderr), "the demo failed"
        seconds = time.perf_counter() - start
        cpu = sum(sum(each.cpu_times()[:4]) for each in [demo, *demo.children(recursive=True)])
        end_with_children(demo)
    return {"seconds": seconds, "CPU s": cpu}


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
