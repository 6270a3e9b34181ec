"""The config's sections share this base class and these types of setting."""

import re
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from ..errors import suggestion


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float | Path | date) else value


def as_list(value: Any) -> Any:
    """Take one value for a list of one, and none for an empty list."""
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _without_password(location: str) -> str:
    if re.search(r"^[\w+]+://([^/]*:[^/]*@|.*[?&;](password|pwd)=)", location, re.IGNORECASE):
        raise ValueError(
            "the URL holds a password, which would be logged. "
            "Put it in the environment variable CALIBRANT_DB_PASSWORD."
        )
    return location


_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(h|hours?|d|days?|w|weeks?|mo|months?|y|years?)?")
_DAYS_IN = {"h": 1 / 24, "d": 1, "w": 7, "m": 365.25 / 12, "y": 365.25}


def days_in(span: str) -> float:
    """Give the days of a span of time such as ``180d`` or ``6mo``. A bare number stays as it is."""
    if not (found := _SPAN.fullmatch(span.strip().lower())):
        raise ValueError(f"{span!r} is no span of time. Write it like 12h, 180d, 6w, 6mo or 5y.")
    return float(found[1]) * _DAYS_IN[(found[2] or "d")[0]]


def _valid_span(span: str) -> str:
    days_in(span)
    return span.strip()


Text = Annotated[str, BeforeValidator(_as_text)]
Location = Annotated[Text, AfterValidator(_without_password)]
Span = Annotated[Text, AfterValidator(_valid_span)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Name = Annotated[Text, Field(pattern=r"^\w[\w .-]{0,99}$")]
Share = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(gt=0)]
Kind = Literal["number", "boolean", "category", "date", "text"]


class Section(BaseModel):
    """A frozen section, which refuses a key that it does not know with the nearest one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if given is None:  # A heading with nothing under it.
            return {}
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"there is no setting {key!r}. {cls._nearest(str(key))}")
        return given

    @classmethod
    def _nearest(cls, key: str) -> str:
        """Suggest a setting of this section, or of the section below where the key belongs."""
        for name, field in cls.model_fields.items():
            below = getattr(field.annotation, "model_fields", {})
            if key in below and not get_close_matches(key, cls.model_fields, cutoff=0.8):
                return f"Did you mean '{name}.{key}'?"
        return suggestion(key, cls.model_fields)
