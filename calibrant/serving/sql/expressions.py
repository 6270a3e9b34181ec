"""SQL expressions, and the query that computes each shared one once."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

_LARGEST = 1e300
_LONGEST_SUM = 40
"""SQLite limits how deep an expression goes, and each term of a sum is one level deeper."""


@dataclass(frozen=True, eq=False)
class Expression:
    """Pieces of SQL and other expressions, in turn."""

    parts: tuple["str | Expression", ...]
    label: str = ""
    """With a label, it becomes a column of one of the query's steps."""

    @property
    def operands(self) -> list["Expression"]:
        """List the expressions inside this one."""
        return [each for each in self.parts if isinstance(each, Expression)]

    def named(self, label: str) -> "Expression":
        """Give the same expression as a column of its own."""
        return Expression(self.parts, label)


def sql(template: str, *operands: "Expression | str | float") -> Expression:
    """Fill each ``{}`` of our own template: with an expression, a quoted string or a number."""
    first, *texts = template.split("{}")
    parts: list[str | Expression] = [first]
    for operand, text in zip(operands, texts, strict=True):
        parts += [operand if isinstance(operand, Expression) else _literal(operand), text]
    return Expression(tuple(parts))


def joined(between: str, operands: Iterable["Expression | str | float"]) -> Expression:
    """Put some SQL between each two operands."""
    listed = list(operands)
    return sql(between.join(["{}"] * len(listed)), *listed)


def total(terms: list[Expression]) -> Expression:
    """Add up any number of terms, each on a line of its own."""
    if len(terms) > _LONGEST_SUM:
        starts = range(0, len(terms), _LONGEST_SUM)
        return total([total(terms[start : start + _LONGEST_SUM]) for start in starts])
    return sql("({})", joined("\n    + ", terms))


def case(
    branches: Iterable[tuple[Expression, Expression | str | float]],
    otherwise: "Expression | str | float",
) -> Expression:
    """Give the result of the first branch whose condition holds."""
    whens = [sql("\n      WHEN {} THEN {}", *each) for each in branches]
    return (
        sql("CASE{}\n      ELSE {} END", joined("", whens), otherwise)
        if whens
        else sql("{}", otherwise)
    )


def _literal(value: str | float) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if np.isnan(value):
        return "NULL"
    # DuckDB takes a number without an exponent for a decimal, whose products overflow.
    text = repr(float(np.clip(value, -_LARGEST, _LARGEST)) + 0)
    text += "e0" * (len(text) > 10 and "e" not in text)
    return f"({text})" if value < 0 else text


def quoted(name: str) -> str:
    """Quote the name of a table or a column."""
    return '"' + name.replace('"', '""') + '"'


def uses_in(expressions: Iterable[Expression]) -> Counter[Expression]:
    """Count the uses of these expressions, and of each one inside them."""
    uses, waiting = Counter[Expression](), [*expressions]
    while waiting:
        uses[each := waiting.pop()] += 1
        waiting += each.operands if uses[each] == 1 else []
    return uses


def query(outputs: Mapping[str, Expression], table: str, prefix: str) -> str:
    """Write the SELECT of these columns from the table, whose alias is ``source``.

    Each expression that has a label or is used twice becomes a column of a step, named after the
    ``prefix``. Steps are materialized, or the engine would paste their columns back into each use.
    """
    uses = uses_in(outputs.values())
    steps: dict[int, list[str]] = {}
    written: dict[Expression, tuple[str, int]] = {}

    def write(expression: Expression) -> tuple[str, int]:
        """Give an expression's SQL, and the last step that it needs."""
        if expression not in written:
            parts = [(it, 0) if isinstance(it, str) else write(it) for it in expression.parts]
            text, needs = "".join(it for it, _ in parts), max(step for _, step in parts)
            if expression.label or (needs and uses[expression] > 1):
                number = sum(map(len, steps.values())) + 1
                name = quoted(f"{prefix}{number} {expression.label[:14]}".strip())
                steps.setdefault(needs + 1, []).append(f"{text} AS {name}")
                text, needs = name, needs + 1
            written[expression] = text, needs
        return written[expression]

    last = [f"{write(each)[0]} AS {quoted(name)}" for name, each in outputs.items()]
    source, common = ".".join(map(quoted, table.split("."))) + " AS source", []
    for number in sorted(steps):
        select = _select(["*"] * (number > 1) + steps[number], source)
        common.append(f"{(source := f'calibrant_step_{number}')} AS MATERIALIZED (\n{select}\n)")
    return "WITH " + ", ".join(common) + f"\n{_select(last, source)};\n"


def _select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"
