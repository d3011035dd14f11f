"""Times the Python package: tiny calls, large cases beside the Rust calls, and PySCF's CCSD."""

import argparse
import math
import re
import time
import timeit
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from compare import check
from contestants import Call, in_rust, with_numpy
from suites import CASES, all_suites
from timing import take_turn, timed, wait_until_idle

import cutensor_rs

# A case is large if the Rust call takes this long.
LARGE_SECONDS = 1e-3
WATER = "O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587"


def tiny() -> None:
    import torch

    pair, chain = "ij,jk->ik", "ij,jk,kl->il"
    x, tensor = np.ones((2, 2)), torch.ones(2, 2)
    narrow, integers = x.astype("float32"), x.astype("int64")

    def beside(peer: Any, name: str, *arguments: Any) -> list[Call]:
        return [partial(getattr(module, name), *arguments) for module in (cutensor_rs, peer)]

    def planned(expression: str, *operands: Any) -> list[Call]:
        plan = cutensor_rs.Plan(expression, *operands)
        return [partial(plan, *operands), partial(cutensor_rs.einsum, expression, *operands)]

    contests = {
        "f64, beside NumPy": beside(np, "einsum", pair, x, x),
        "f32 times f64, beside NumPy": beside(np, "einsum", pair, narrow, x),
        "int64 times f64, beside NumPy": beside(np, "einsum", pair, integers, x),
        "int64, beside NumPy": beside(np, "einsum", pair, integers, integers),
        "torch's tensors, beside torch": beside(torch, "einsum", pair, tensor, tensor),
        "their tensordot, beside torch": beside(torch, "tensordot", tensor, tensor, 1),
        "a Plan of two, beside our einsum": planned(pair, x, x),
        "a Plan of three, beside our einsum": planned(chain, x, x, x),
    }
    for name, calls in contests.items():
        timers = [timeit.Timer(call, timer=time.thread_time) for call in calls]
        turns = [[timer.timeit(1000) for timer in timers] for _ in range(30)]
        ours, theirs = (min(times) * 1e6 for times in zip(*turns, strict=True))
        print(f"2x2, {name}: {ours:.0f} ns and {theirs:.0f} ns, ratio {ours / theirs:.2f}")


def large(pattern: str, rounds: int) -> None:
    """Our speed from Python over that from Rust, into the same output and into a new one."""
    ratios: dict[str, dict[str, float]] = {"out=": {}, "new": {}}
    for stem, (types, cases) in all_suites(CASES).items():
        for element, case in ((element, case) for element in types for case in cases):
            name = f"{stem} {element} {case.name}"
            if case.unary or not re.search(pattern, name):
                continue
            problem = case.problem(element)
            einsum = partial(cutensor_rs.einsum, problem.expr, *problem.inputs)
            calls: dict[str, Call] = {
                "rust": in_rust("cutensor", problem),
                "out=": partial(einsum, out=problem.output),
                # Without a scalar, a permutation would be a view.
                "new": partial(einsum, alpha=1.0) if len(problem.inputs) == 1 else einsum,
            }
            if take_turn(calls["rust"]) < LARGE_SECONDS:
                continue
            check(problem, {"numpy": with_numpy(problem), **calls})
            turns = [{key: take_turn(call) for key, call in calls.items()} for _ in range(rounds)]
            least = {key: min(turn[key] for turn in turns) for key in calls}
            for key, of_key in ratios.items():
                of_key[name] = least["rust"] / least[key]
            print(
                f"{name:52}", *(f"{key} {it[name]:.2f}" for key, it in ratios.items()), flush=True
            )
    for key, of_key in ratios.items():
        mean, worst = geometric_mean(of_key.values()), min(of_key, key=of_key.__getitem__)
        print(f"{key}: {mean:.3f} on {len(of_key)} cases, least {of_key[worst]:.2f} on {worst}")


def coupled_cluster(rounds: int) -> None:
    """PySCF's usual `cc.CCSD` calls BLAS itself for most of its work, and RCCSD calls `einsum`."""
    from pyscf import cc, gto, scf
    from pyscf.cc.rccsd import RCCSD

    field = scf.RHF(gto.M(atom=WATER, basis="cc-pvtz", verbose=0)).run()
    for name, method in {"cc.CCSD": cc.CCSD, "RCCSD": RCCSD}.items():
        time_method(name, partial(method, field), rounds)


def time_method(method: str, make: Callable[[], Any], rounds: int) -> None:
    from pyscf import lib

    integrals, own = make().ao2mo(), lib.numpy_helper.einsum
    contestants: dict[str, tuple[Any, str | None]] = {
        "cutensor": (cutensor_rs.einsum, None),
        "pytblis": (own, "pytblis"),
        "PySCF's own": (own, None),
    }
    seconds, energies = dict.fromkeys(contestants, math.inf), {}
    for _ in range(rounds):
        for name, (lib.einsum, lib.numpy_helper.EINSUM_BACKEND) in contestants.items():
            wait_until_idle()
            taken, (energies[name], *_) = timed(lambda: make().kernel(eris=integrals))
            seconds[name] = min(seconds[name], taken)
    for name, taken in seconds.items():
        ratio = taken / seconds["cutensor"]
        print(f"{method}, {name}: {taken:.2f} s, {ratio:.2f} of ours, energy {energies[name]:.12f}")
    if max(energies.values()) - min(energies.values()) > 1e-10:
        raise RuntimeError("the energies differ")


def main() -> None:
    parser = argparse.ArgumentParser("benches/peers/run python", description=__doc__)
    parser.add_argument("parts", nargs="*", help="some of tiny, large and ccsd [default: all]")
    parser.add_argument("--filter", default="^(tccg-small|applied) f64|^permute", help="a regex")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contestant")
    arguments = parser.parse_args()
    parts: dict[str, Call] = {
        "tiny": tiny,
        "large": partial(large, arguments.filter, arguments.rounds),
        "ccsd": partial(coupled_cluster, arguments.rounds),
    }
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
