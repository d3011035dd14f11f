"""Prints functions.jsonl: the unary operators, evaluated with mpmath and rounded once to f64."""

import json
import math
import random
import struct
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import mpmath as mp

# Enough for 1 + x to hold every digit of any x.
mp.mp.prec = 2400


def softplus(x: Any) -> Any:
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def sigmoid(x: Any) -> Any:
    return 1 / (1 + mp.exp(-x))


COMPLEX: dict[str, Callable[[Any], Any]] = {
    "Rcp": lambda x: 1 / x,
    "Sqrt": mp.sqrt,
    "Exp": mp.exp,
    "Log": mp.log,
    "Abs": abs,
}
REAL = COMPLEX | {
    "Sigmoid": sigmoid,
    "Swish": lambda x: x * sigmoid(x),
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Mish": lambda x: x * mp.tanh(softplus(x)),
}
for stem in ("sin", "cos", "tan"):
    for name in (stem, f"{stem}h", f"a{stem}", f"a{stem}h"):
        REAL[name.capitalize()] = getattr(mp, name)

F32_MAX = struct.unpack("f", struct.pack("I", 0x7F7FFFFF))[0]
ENDS = [2.0**-1074, 2.0**-149, F32_MAX, sys.float_info.max]
NEAR_ONE = [1 - 2.0**-53, 1 - 2.0**-24, 1.0, 1 + 2.0**-23, 1 + 2.0**-52]
# Where a reduction cancels, and where a result or a step to it leaves the range.
HARD = [math.pi / 2, math.pi, 355.0, 1e22, 88.5, 89.25, 100.0, 709.75, 710.25, 740.0]


def rounded(value: Any) -> float:
    sign = -1.0 if value < 0 else 1.0
    if abs(value) < mp.ldexp(1, -1080):
        return sign * 0.0
    if abs(value) >= mp.ldexp(1, 1024) - mp.ldexp(1, 970):
        return sign * math.inf
    mantissa, exponent = abs(value).man_exp
    return sign * float(Fraction(int(mantissa)) * Fraction(2) ** int(exponent))


def arguments(rng: random.Random) -> list[float]:
    """Of either sign and many sizes, with few enough digits for each type in turn."""
    exponents = [-40, -13, -4, -2, -1, -1, 0, 0, 0, 1, 1, 2, 3, 4, 5, 14, 30]
    return [
        rng.choice([-1, 1]) * math.ldexp(rng.randrange(2 ** (bits - 1), 2**bits), exponent - bits)
        for bits in (8, 24, 53)
        for exponent in exponents
    ]


def real_point(function: Callable[[Any], Any], x: float) -> str:
    value = mp.mpc(function(mp.mpf(x)))
    return f"{x} {rounded(value.real) if value.imag == 0 else math.nan}"


def complex_point(function: Callable[[Any], Any], z: complex) -> str:
    value = mp.mpc(function(mp.mpc(z)))
    return f"{z.real} {z.imag} {rounded(value.real)} {rounded(value.imag)}"


def main() -> None:
    rng = random.Random(0)
    edges = [sign * x for x in ENDS + NEAR_ONE + HARD for sign in (1, -1)]
    corners = [complex(x, -x) for x in ENDS] + [1000 + 0j, 710 + 0.75j, 0.6 + 0.8j, -4 + 1e-20j]
    for name, function in REAL.items():
        real = [real_point(function, x) for x in arguments(rng) + edges]
        points = [*map(complex, arguments(rng), arguments(rng)), *corners]
        others = [complex_point(function, z) for z in points if name in COMPLEX]
        print(json.dumps({"name": name, "real": real, "complex": others}))


if __name__ == "__main__":
    main()
