"""This module checks a cron schedule with croniter, of which Prefect keeps a copy."""

import re
from datetime import datetime

# Prefect takes neither a random or hashed field nor "the nearest weekday".
_NOT_IN_PREFECT = re.compile(r"\b[rh]\b|\dw|w\d", re.IGNORECASE)


def checked_cron(cron: str) -> str:
    """Refuse a schedule that Prefect would refuse, never run, or read in an unusual way."""
    from croniter import croniter  # A stored model carries this module, and needs no schedule.

    usual = "'0 2 * * *' is 02:00 daily."
    if len(cron.split()) > 5:  # Schedulers disagree on whether seconds come first or last.
        raise ValueError(f"{cron!r} has over five fields. Leave out seconds and years: {usual}")
    try:
        croniter(cron).get_next(datetime)
        if not _NOT_IN_PREFECT.search(cron):
            return cron
    except ValueError:
        pass
    raise ValueError(f"{cron!r} is no cron schedule that Prefect can run. {usual}")
