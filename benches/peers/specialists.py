"""Times products of bf16 beside torch, and TCCG's intensli cases beside etops."""

import argparse
import json
import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import etops
import torch
from timing import take_turn

import cutensor_rs as ct

Call = Callable[[], Any]
# A name, an expression, its extents, and the peer's ways to compute into the last of some arrays.
Case = tuple[str, str, dict[str, int], Callable[..., list[Call]]]

THREADS = int(os.environ.get("OMP_NUM_THREADS", "2"))
TCCG = Path(__file__).parents[2] / "tests" / "cases" / "tccg-small.jsonl"


def split_labels(expr: str) -> list[str]:
    return expr.replace("->", ",").split(",")


def with_torch(expr: str, *arrays: Any) -> list[Call]:
    a, b, out = (
        array if labels in ("mk", "kn", "mn") else array.T
        for labels, array in zip(split_labels(expr), arrays, strict=True)
    )
    return [partial(torch.matmul, a, b, out=out)]


def with_etops(expr: str, extents: dict[str, int], *arrays: Any) -> list[Call]:
    """A call for each of several sizes of its kernels."""
    labels = split_labels(expr)
    strides = [
        dict(zip(own, it.stride(), strict=True)) for own, it in zip(labels, arrays, strict=True)
    ]
    kinds = dict.fromkeys(labels[0], etops.dim.m) | dict.fromkeys(labels[1], etops.dim.n)
    config = etops.TensorOperationConfig(
        backend="tpp",
        data_type=etops.float32,
        prim_first=etops.prim.zero,
        prim_main=etops.prim.gemm,
        prim_last=etops.prim.none,
        dim_types=[kinds[label] if label in labels[2] else etops.dim.k for label in extents],
        exec_types=[etops.exec.seq] * len(extents),
        dim_sizes=list(extents.values()),
        strides=([[own.get(label, 0) for label in extents] for own in strides],),
    )
    targets = ({"target_m": m, "target_n": n, "target_k": 64} for m, n in [(16, 12), (64, 24)])
    plans = (etops.optimize(config, target | {"num_threads": THREADS}) for target in targets)
    return [
        partial(etops.TensorOperation(it).execute, *(x.numpy() for x in arrays)) for it in plans
    ]


def cases() -> Iterator[Case]:
    for size in (256, 1024, 2048):
        for expr in ("mk,kn->mn", "mk,nk->mn"):
            yield f"bf16 {expr} {size}", expr, dict.fromkeys("mnk", size), partial(with_torch, expr)
    for case in map(json.loads, TCCG.read_text().splitlines()):
        if case["name"].startswith("intensli/"):
            expr, extents = case["expr"], case["extents"]
            yield case["name"], expr, extents, partial(with_etops, expr, extents)


def main() -> None:
    parser = argparse.ArgumentParser("benches/peers/run specialists", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    print("| Case | Our GFLOP/s | The peer's | Ratio |\n|---|---|---|---|")
    for name, expr, extents, peer in cases():
        dtype = torch.bfloat16 if name.startswith("bf16") else torch.float32
        a, b, ours = (
            torch.randn([extents[it] for it in own]).to(dtype) for own in split_labels(expr)
        )
        theirs = torch.empty_like(ours)
        calls = [partial(ct.einsum, expr, a, b, out=ours), *peer(a, b, theirs)]
        times = [math.inf] * len(calls)
        for number, call in list(enumerate(calls)) * arguments.rounds:
            times[number] = min(times[number], take_turn(call))
        if not (ours - theirs).float().norm() < torch.finfo(dtype).eps ** 0.5 * ours.float().norm():
            raise RuntimeError(f"the results of {name} disagree")
        own, other = (2e-9 * math.prod(extents.values()) / it for it in (times[0], min(times[1:])))
        print(f"| {name} | {own:.1f} | {other:.1f} | {own / other:.2f} |", flush=True)


if __name__ == "__main__":
    main()
