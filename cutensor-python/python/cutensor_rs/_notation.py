"""NumPy's two ways to write an einsum, and the expressions of tensordot and transpose."""

import operator
from collections.abc import Iterable
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase
from typing import Any

# In NumPy's order, which is also that of their code points, and so of an implicit output.
_LETTERS = ascii_uppercase + ascii_lowercase
# No character from here on is a space or a surrogate.
_MORE_LABELS = range(0x10000, 0x110000)


def parse(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The expression and the operands, from subscripts or from sublists."""
    if len(arguments) < 2:
        raise ValueError("give the subscripts and an operand, or an operand and its sublist")
    first = arguments[0]
    if isinstance(first, str):
        return first, arguments[1:]
    if isinstance(first, bytes):
        return first.decode(), arguments[1:]
    sublists = arguments[1::2]
    expression = ",".join(map(spell, sublists))
    if len(arguments) % 2:
        expression += "->" + spell(arguments[-1])
    return expression, arguments[: 2 * len(sublists) : 2]


def spell(sublist: Iterable[Any]) -> str:
    return "".join("..." if item is Ellipsis else _label(item) for item in sublist)


def sums_nothing(expression: str) -> bool:
    """Whether the expression of a lone operand only permutes it and takes diagonals."""
    source, arrow, target = expression.partition("->")
    labels = source.replace(".", "").replace(" ", "")
    return set(labels) <= set(target) if arrow else len(set(labels)) == len(labels)


@lru_cache(maxsize=4096)
def tensordot_expression(ranks: tuple[int, int], pairs: tuple[tuple[int, int], ...]) -> str:
    left, right = list(range(ranks[0])), list(range(ranks[0], sum(ranks)))
    for of_left, of_right in pairs:
        right[of_right] = of_left
    kept = [label for label in left + right if (label in left) != (label in right)]
    return f"{spell(left)},{spell(right)}->{spell(kept)}"


def _label(item: Any) -> str:
    try:
        number = operator.index(item)
    except TypeError:
        raise TypeError(f"a sublist holds integers and an ellipsis, not {item!r}") from None
    if not 0 <= number < len(_MORE_LABELS):
        raise ValueError(f"subscript {number} is not within [0, {len(_MORE_LABELS)})")
    return _LETTERS[number] if number < len(_LETTERS) else chr(_MORE_LABELS[number])
