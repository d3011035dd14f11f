"""Finds the greatest error of each real function on the CPU, in ulp, against a wider type."""

import argparse
from collections.abc import Callable

import numpy as np
from contestants import Array, Problem, in_rust


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-abs(x))))


REFERENCES: dict[str, Callable[[Array], Array]] = {
    "Exp": np.exp,
    "Log": np.log,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Swish": lambda x: x / (1 + np.exp(-x)),
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Mish": lambda x: x * np.tanh(softplus(x)),
}
REFERENCES |= {
    name.capitalize(): getattr(np, name)
    for stem in ("sin", "cos", "tan")
    for name in (stem, f"{stem}h", f"a{stem}", f"a{stem}h")
}


def arguments(dtype: str, count: int) -> Array:
    """So many of each kind: any bits, several scales, either side of 1, and multiples of pi / 2."""
    rng = np.random.default_rng(0)
    kinds = [
        np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype),
        *(rng.uniform(0, end, count) for end in (1, 5, 50, 800)),
        2 ** rng.uniform(-60, 40, count),
        *(1 + sign * 2 ** rng.uniform(-53, 0, count) for sign in (1, -1)),
        np.arange(count) * np.pi / 2,
    ]
    values = np.concatenate(kinds).astype(dtype)
    return np.concatenate([values, -values])


def errors(found: Array, exact: Array) -> Array:
    rounded = exact.astype(found.dtype)
    ulp = np.spacing(np.minimum(abs(rounded), np.nextafter(np.finfo(found.dtype).max, 0)))
    agrees = np.isinf(rounded) & (found == rounded) | np.isnan(rounded) & np.isnan(found)
    return np.where(agrees, 0, np.nan_to_num(abs(found - exact) / ulp, nan=np.inf))


def main() -> None:
    parser = argparse.ArgumentParser("benches/peers/run accuracy", description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="arguments of each kind")
    count = parser.parse_args().count
    np.seterr(all="ignore")
    for dtype, wider in [("float32", "float64"), ("float64", "longdouble")]:
        x = arguments(dtype, count)
        for name, reference in REFERENCES.items():
            problem = Problem("a->a", {"a": len(x)}, [x], np.empty_like(x), name)
            error = errors(in_rust("cutensor", problem)(), reference(x.astype(wider)))
            print(f"{dtype} {name:10}{error.max():6.2f} ulp at {x[error.argmax()]}", flush=True)


if __name__ == "__main__":
    main()
