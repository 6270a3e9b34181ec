import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import calibrant
from samples import ROOT
from services import fresh_environment

SOURCES = ("calibrant", "flows", "tasks")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def checkout(tmp_path):
    """Without the links to flows and tasks, as git leaves a clone where links are not allowed."""
    copy = tmp_path / "checkout"
    for name in SOURCES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__py*", *SOURCES))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def files_of(checkout):
    return {
        f"calibrant/{path.relative_to(checkout).as_posix().removeprefix('calibrant/')}"
        for name in SOURCES
        for path in (checkout / name).rglob("*")
        if path.is_file()
    }


def install(requirement):
    """Calibrant alone, on top of the libraries here and beside a tasks.py. Gives its files."""
    venv.create("env", symlinks=True)
    python = Path("env/bin/python").absolute()
    packages = next(Path("env").glob("lib/*/site-packages")).absolute()
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    alone = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(python, "-m", "pip", "install", *alone, requirement)
    files = [path for path in (packages / "calibrant").rglob("*") if path.is_file()]
    Path("tasks.py").write_text("raise SystemExit('the wrong tasks')")
    found = run(python, "-c", "import calibrant.tasks; print(calibrant.tasks.__file__)").stdout
    assert Path(found.strip()).is_relative_to(packages)
    return {path.relative_to(packages).as_posix() for path in files}


@pytest.mark.xdist_group("wheel")
def test_the_wheel_is_whole_and_runs_the_demo(checkout):
    wanted = files_of(checkout)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", checkout)
    (wheel,) = Path("dist").glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "-info/" not in name} == wanted
    assert install(wheel) == wanted

    done = run("env/bin/calibrant", "demo", "--json", env=fresh_environment())
    assert all(line.split()[1] == "s" for line in done.stderr.splitlines()), "only progress"
    summary = json.loads(done.stdout)
    assert (
        len(summary["candidates"]) == 23 and summary["candidates"][0]["verdict"] != "miscalibrated"
    )
    assert len(list(Path("mlruns").glob("**/beeswarm.png"))) == 6
    assert [each["status"] for each in summary["simulated_nights"]["batches"]] == ["ok", "alert"]
    assert Path(summary["report"]).stat().st_size < 3_000_000


def test_an_install_from_git_has_the_same_files(checkout):
    git = ["git", "-C", checkout, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *command)
    assert install(f"git+{checkout.as_uri()}") == files_of(checkout)


def test_kernels_compile_where_no_cache_can_be_written():
    Path("kernel.py").write_text(
        "from calibrant.parallel import compiled\n@compiled\ndef double(x): return 2 * x\n"
    )
    Path("__pycache__").touch()  # Not even root can make a folder where a file is.
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(Path("__pycache__").absolute()))
    script = "from kernel import double; print(double(21), double.stats.cache_path)"
    done = run(sys.executable, "-c", script, env=fresh_environment() | nowhere)
    assert done.stdout == "42 None\n"


def test_the_public_names_are_all_there():
    assert [getattr(calibrant, name).__name__ for name in dir(calibrant)] == calibrant.__all__
