"""The cases of the comparison, and their operands."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from contestants import PLAIN_PRODUCT, Array, Problem, split_labels

CASES = Path(__file__).parents[2] / "tests" / "cases"
DTYPES = {"f32": "float32", "f64": "float64", "c64": "complex64", "c128": "complex128"}


@dataclass
class Case:
    name: str
    expr: str
    extents: dict[str, int]
    unary: str | None = None
    # Whether a contraction is measured in bytes, beside a copy.
    is_streamed: bool = False

    def problem(self, element: str) -> Problem:
        rng = np.random.default_rng(0)

        def random(labels: str) -> Array:
            array = np.empty([self.extents[label] for label in labels], DTYPES[element])
            parts = array.reshape(-1).view(array.real.dtype)
            rng.random(dtype=parts.dtype, out=parts)
            parts -= 0.5
            if self.unary:
                parts[:] = 8 * (abs(parts) + 0.01 if self.unary == "Log" else parts)
            return array

        *inputs, output = map(random, split_labels(self.expr))
        return Problem(self.expr, self.extents, inputs, output, self.unary, self.is_streamed)


def listed(folder: Path, stem: str) -> list[Case]:
    cases = (Case(**json.loads(line)) for line in (folder / f"{stem}.jsonl").open())
    return [case for case in cases if not case.name.startswith("tiny/")]


def products() -> list[Case]:
    sizes = [96, 128, 200, 300, 500, 768, 1024, 1500, 2000, 3000]
    return [Case(f"square/{size}", PLAIN_PRODUCT, dict.fromkeys("abc", size)) for size in sizes]


def skinny() -> list[Case]:
    """Contractions with a short side, in shapes that the applied suite lacks."""
    return [
        Case("mttkrp/last", "ijk,kr->ijr", {"i": 150, "j": 170, "k": 230, "r": 10}),
        Case("mttkrp/middle", "ijk,jr->ikr", {"i": 150, "j": 170, "k": 230, "r": 24}),
        Case("mttkrp/second", "ijr,ir->jr", {"i": 300, "j": 500, "r": 24}),
        Case("vector/wide", "a,ab->b", {"a": 2500, "b": 3100}),
        Case("vector/tall", "a,ab->b", {"a": 20000, "b": 300}),
        Case("vector/points", "nb,ab->na", {"n": 500000, "a": 3, "b": 3}),
        Case("batched/3x3-vector", "nab,nb->na", {"n": 100000, "a": 3, "b": 3}),
        *(
            Case(f"batched/{n}x{n}", "nab,nbc->nac", {"n": 500000 // n**2, "a": n, "b": n, "c": n})
            for n in (3, 5, 8)
        ),
    ]


def gates() -> Iterator[Case]:
    state = ascii_lowercase[:20]
    for index, qubit in enumerate(state):
        expr = f"A{qubit},{state}->{state.replace(qubit, 'A')}"
        yield Case(f"qubit/{index}", expr, dict.fromkeys(f"A{state}", 2), is_streamed=True)


def sums() -> list[Case]:
    extents = {"a": 190, "b": 200, "c": 210}
    kept = ["", "a", "b", "c", "ab", "ac", "bc"]
    return [Case(f"cube/abc-{labels}", f"abc->{labels}", extents) for labels in kept]


def functions() -> list[Case]:
    names = ["Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid"]
    return [Case(f"function/{name}", "a->a", {"a": 1 << 20}, name) for name in names]


def all_suites(folder: Path) -> dict[str, tuple[list[str], list[Case]]]:
    """The types and the cases of each."""
    return {
        "product": (["f32", "f64", "c128"], products()),
        "tccg-small": (["f32", "f64"], listed(folder, "tccg-small")),
        "tccg-published": (["f32"], listed(folder, "tccg")[::6]),
        "applied": (["f32", "f64", "c128"], listed(folder, "applied")),
        "skinny": (["f64"], skinny()),
        "gate": (["c64", "c128"], list(gates())),
        "permute-small": (["f32"], listed(folder, "permute-small")),
        "sum": (["f32"], sums()),
        "function": (["f32", "f64"], functions()),
    }
