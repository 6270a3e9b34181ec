"""The user's own rules for adverse reasons and what-ifs, which are stored with the model."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, field_validator, model_validator

from .fields import Section, Text, as_list

Direction = Literal["increasing", "decreasing", "any"]


def _direction_or_values(allowed: Any) -> Any:
    if isinstance(allowed, list | tuple) and allowed:
        return [str(value) if isinstance(value, bool) else value for value in allowed]
    if allowed not in (None, *get_args(Direction)):
        raise ValueError(
            f"{allowed!r} is no direction. Write increasing, decreasing or any, "
            "or list the values that are allowed in [brackets]."
        )
    return allowed or "any"


class ReasonCode(Section):
    """A column's reason, as a letter gives it. A code alone may stand for all of this."""

    code: Text
    """Your code. Columns with one code count together."""
    text: Text | None = None
    """Your wording. By default the reason names the columns and their values."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_code_alone(cls, given: Any) -> Any:
        return {"code": given} if isinstance(given, str | int | float) else given


class Policy(Section):
    """How a decision's reasons are worded, and what a person could change."""

    mutable: dict[
        Text, Annotated[Direction | list[Text], BeforeValidator(_direction_or_values)]
    ] = {}
    """What a what-if may change: columns, or each with `increasing`, `decreasing`, `any` or a list
    of values."""
    reason_codes: dict[Text, ReasonCode] = {}
    """Each column's code and wording in adverse reasons."""
    adverse_class: Text | None = None
    """The class whose probability is the risk in adverse reasons. By default the positive one."""

    @field_validator("mutable", mode="before")
    @classmethod
    def _columns_by_name(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return given
        if any(isinstance(name, dict | list) for name in as_list(given)):
            raise ValueError("write a list of columns, or columns with directions and no dashes.")
        return dict.fromkeys(as_list(given), "any")

    @field_validator("reason_codes")
    @classmethod
    def _one_wording_a_code(cls, codes: dict[str, ReasonCode]) -> dict[str, ReasonCode]:
        wordings: dict[str, str] = {}
        for each in codes.values():
            if each.text and wordings.setdefault(each.code, each.text) != each.text:
                raise ValueError(
                    f"the code {each.code!r} has two wordings, {wordings[each.code]!r} and "
                    f"{each.text!r}. Keep one."
                )
        return codes

    def over(self, stored: "Policy") -> "Policy":
        """Lay the rules that are set here over those that a model has."""
        names = Policy.model_fields
        return Policy(**{name: getattr(self, name) or getattr(stored, name) for name in names})
