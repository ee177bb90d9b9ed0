"""Liberty's Boolean expressions, as truth tables."""

import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MOST_NAMES = 10
_MOST_TOKENS = 1000
_DEEPEST = 50
Truth = NDArray[np.bool_]  # In entry n, name k has the value of bit k of n.


def names(expression: str) -> tuple[str, ...]:
    return tuple(sorted(set(NAME.findall(expression))))


@functools.cache
def truth(expression: str, over: tuple[str, ...] | None = None) -> Truth:
    """By default over its `names`. Inversion binds most tightly, then XOR, AND and OR; a space is AND."""
    over = names(expression) if over is None else over
    tokens = ["", *reversed(re.findall(rf"{NAME.pattern}|\S", expression))]
    fault = ValueError(f"cannot read the expression {expression[:80]!r}")
    if len(over) > _MOST_NAMES or len(tokens) > _MOST_TOKENS:
        raise fault
    rows = np.arange(1 << len(over))
    values = {name: (rows >> bit & 1) == 1 for bit, name in enumerate(over)} | {"0": rows < 0, "1": rows >= 0}

    def take(*wanted: str) -> bool:
        return tokens[-1] in wanted and bool(tokens.pop())

    def operand(depth: int) -> Truth:
        if depth > _DEEPEST:
            raise fault
        if take("!"):
            return ~operand(depth + 1)
        if take("("):
            value = either(depth + 1)
            if not take(")"):
                raise fault
        elif tokens[-1] in values:
            value = values[tokens.pop()]
        else:
            raise fault
        while take("'"):
            value = ~value
        return value

    def odd(depth: int) -> Truth:
        value = operand(depth)
        while take("^"):
            value = value ^ operand(depth)
        return value

    def both(depth: int) -> Truth:
        value = odd(depth)
        while take("&", "*") or tokens[-1] not in ("", ")", "|", "+"):
            value = value & odd(depth)
        return value

    def either(depth: int) -> Truth:
        value = both(depth)
        while take("|", "+"):
            value = value | both(depth)
        return value

    table = either(0)
    if tokens[-1]:
        raise fault
    return table


def substituted(expression: str, meanings: Mapping[str, str]) -> str:
    return NAME.sub(lambda name: f"({meanings[name[0]]})" if name[0] in meanings else name[0], expression)


def sensitive(expression: str, name: str) -> str:
    """The condition under which `expression` follows `name`."""
    return "({})^({})".format(*(substituted(expression, {name: level}) for level in "01"))


def packed(expression: str) -> int:
    """Its truth table as the bits of a number."""
    return int.from_bytes(np.packbits(truth(expression), bitorder="little").tobytes(), "little")


def chance(expression: str, high: Mapping[str, NDArray[np.float64]]) -> NDArray[np.float64]:
    """How often it holds, if each name is high for its share of the time, independently of the others."""
    table: NDArray[np.float64] = truth(expression).astype(np.float64)[:, None]
    order: Sequence[str] = names(expression)
    for name in order:
        table = table[::2] * (1 - high[name]) + table[1::2] * high[name]
    return table[0]
