"""The arguments that commands share, and the config that they make."""

from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from calibrant.errors import InputError

if TYPE_CHECKING:
    from calibrant.config import Config

Data = Annotated[
    str,
    Argument(metavar="DATA", help="A table: text, Excel, Parquet, JSON Lines or a database URL."),
]
OptionalData = Annotated[
    str | None,
    Argument(metavar="[DATA]", help="A table. By default the one that the config names."),
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A YAML config, which flags override.")
]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The outcome column, or 'last'.")]
Positive = Annotated[
    list[str] | None, Option(metavar="VALUE", help="An outcome that counts as positive. Repeats.")
]
Name = Annotated[
    str | None, Option("--name", metavar="NAME", help="The MLflow experiment and registered model.")
]
Id = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="The column that says whom a row is about.")
]
Group = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows that share this value belong together.")
]
Time = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that orders the rows in time.")
]
Horizon = Annotated[
    str | None, Option(metavar="SPAN", help="How long an outcome takes, such as 180d.")
]
Drop = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column that is no feature. Repeats.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any setting, as in split.folds=10. Repeats."),
]
Model = Annotated[
    str,
    Option("--model", metavar="MODEL", help="A registered name (its champion) or an MLflow URI."),
]
TRAINED = Option("--model", metavar="MODEL", help="A registered name, an MLflow URI or a file.")
Classes = Annotated[
    list[str] | None,
    Option("--class", metavar="VALUE", help="Names a model's numbered classes, in order."),
]
Reasons = Annotated[
    str | None,
    Option(metavar="KIND", help="'largest', or 'adverse' for only those that raised the risk."),
]
Coverage = Annotated[
    float | None,
    Option(metavar="SHARE", help="Add the set of classes that holds the truth this often."),
]
Interval = Annotated[
    bool, Option("--interval", help="Add the probability's range over bootstrap refits.")
]
WhatIf = Annotated[
    bool, Option("--what-if", help="Add the smallest changes that give another prediction.")
]
Report = Annotated[Path | None, Option(metavar="FILE", help="Write the HTML report here.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]


class Command(TyperCommand):
    """A command whose ``--total`` may come without its value, which Typer does not offer."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Give a bare ``--total`` an empty value, and parse as usual."""
        filled = [
            "--total=" if word == "--total" and following.startswith("-") else word
            for word, following in pairwise([*args, "-"])
        ]
        return super().parse_args(ctx, filled)


def config_from(
    file: Path | None,
    settings: list[str] | None,
    flags: dict[str, Any],
    defaults: dict[str, Any] | None = None,
) -> "Config":
    """Give the flags' settings, over those of ``--set``, over the file's, over ``defaults``."""
    from calibrant.config import make_config, parse_settings

    given = {key: value for key, value in flags.items() if value not in (None, [])}
    if "data.drop" in given and file:  # The flag adds to the file's list.
        given["data.drop"] = make_config(file).data.drop + given["data.drop"]
    return make_config(file, parse_settings(settings or []) | given, defaults)


def check_report(report: Path | None, config: "Config") -> None:
    """Refuse to write a report over the table."""
    if report and report.resolve() == Path(config.data.path or "").resolve():
        raise InputError(f"The report would replace {report}. Choose another file.")


def data_flags(**given: Any) -> dict[str, Any]:
    """Give flags that are named like settings of the section ``data`` by their whole keys."""
    return {f"data.{name}": value for name, value in given.items()}
