"""This module makes Prefect's SQLite database, where there is none, by Prefect's own migrations.

Prefect runs them on disk through an asynchronous driver, which changes threads for each of
thousands of statements. In memory and on one thread they take far less time.
"""

import warnings
from glob import escape
from pathlib import Path

from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from prefect.server.database import provide_database_interface
from sqlalchemy import create_engine, make_url

from calibrant.workspace.folders import replacing


def create_if_missing() -> None:
    """Make the database that Prefect's settings name, whole or not at all."""
    url = make_url(provide_database_interface().database_config.connection_url)
    path = Path(url.database or "")
    is_file = url.get_backend_name() == "sqlite" and path.is_absolute()
    # A journal that was left behind must not be applied to a new file.
    if is_file and not any(path.parent.glob(f"{escape(path.name)}*")):
        create(path)


def create(path: Path) -> None:
    """Write a new database with the latest schema."""
    prefect = provide_database_interface()
    folder = str(prefect.orm.versions_dir)
    scripts = ScriptDirectory(folder, version_locations=[folder])
    options = {"target_metadata": prefect.Base.metadata, "transactional_ddl": True}
    engine = create_engine("sqlite://")
    with engine.connect() as connection, warnings.catch_warnings(action="ignore"):
        context = MigrationContext.configure(connection, opts=options)
        for script in reversed(list(scripts.walk_revisions())):
            with Operations.context(context), context.begin_transaction():
                script.module.upgrade()
        context.stamp(scripts, "head")
        connection.commit()
        with replacing(path) as draft:
            connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
    engine.dispose()
