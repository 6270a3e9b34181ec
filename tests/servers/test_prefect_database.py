import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from services import BIN


def contents(path):
    """Each table's and index's definition, in any order of its lines, and each table's size."""
    with closing(sqlite3.connect(path)) as database:
        things = database.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
        return database.execute("SELECT * FROM alembic_version").fetchall(), {
            name: (
                sorted(line.strip(", \t") for line in sql.splitlines()),
                kind == "table" and database.execute(f'SELECT count(*) FROM "{name}"').fetchone(),
            )
            for kind, name, sql in things
            if sql
        }


def test_the_database_is_the_one_that_prefect_makes():
    from calibrant.servers.prefect_database import create

    create(Path("ours.db").resolve())
    command = [BIN / "prefect", "server", "database", "upgrade", "--yes"]
    subprocess.run(command, env=os.environ | {"PREFECT_HOME": str(Path.cwd())}, check=True)
    assert contents("ours.db") == contents("prefect.db")
