"""The commands `promote` and `rollback` change which version is the champion."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from calibrant.cli import options
from calibrant.cli.terminal import show, show_json

if TYPE_CHECKING:
    from calibrant.tracking.registry import Promotion

Name = Annotated[str, Argument(metavar="NAME", help="The registered model.")]
Reason = Annotated[
    str, Option(metavar="TEXT", help="Why. It is recorded on the version, with the time.")
]


def promote(
    name: Name,
    choice: Annotated[
        str,
        Argument(metavar="VERSION_OR_RUN", help="A version, an alias, or a candidate's run id."),
    ],
    reason: Reason = "Promoted by hand.",
    json: options.Json = False,
) -> None:
    """Make a version, or any candidate's run, the champion.

    \b
    Example:
      calibrant promote loans 3 --reason "Recalibrated after the rate rise"
    """
    from calibrant.tracking import registry, store

    _show(registry.promote(store.open_store(create=False), name, choice, reason), json)


def rollback(
    name: Name,
    version: Annotated[
        str | None, Argument(help="The version to go back to. It is asked for if there is doubt.")
    ] = None,
    reason: Reason = "Rolled back by hand.",
    json: options.Json = False,
) -> None:
    """Go back to the champion before this one.

    \b
    Example:
      calibrant rollback loans --reason "Scores too low in the north"
    """
    from calibrant.tracking import registry, store

    _show(registry.rollback(store.open_store(create=False), name, reason, version), json)


def _show(change: "Promotion", json: bool) -> None:
    if json:
        show_json(change.document())
    else:
        previous = change.previous or "none"
        show(f"The champion of {change.name} is version {change.champion}. It was {previous}.")
