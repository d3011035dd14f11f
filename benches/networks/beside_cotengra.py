"""Compares the cost of the orders of `cutensor path` with cotengra's, whole and sliced.

Both search on one thread. cotengra has its annealing and subtree reconfiguration on, and
may finish the trial that it has begun, so it gets at least as much CPU time as we do.
"""

import argparse
import dataclasses
import json
import math
import os
import random
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

import cotengra
from network_cases import CASES, Network, networks

# Slicing is to shrink the largest intermediate by this factor, if that leaves it this large,
# and larger than any operand.
SHRINKAGE = 32
LEAST_TARGET = 1 << 16


class Found(NamedTuple):
    multiply_adds: float
    cpu_seconds: float


def theirs(network: Network, seconds: float, seed: int, target: int | None) -> tuple[Found, Any]:
    random.seed(seed)
    search = cotengra.HyperOptimizer(
        minimize="flops",
        max_repeats=1,
        parallel=False,
        simulated_annealing_opts={"target_size": target} if target else {},
        slicing_reconf_opts={"target_size": target} if target else None,
        reconf_opts={},
    )
    start = time.process_time()
    while True:
        tree = search.search(network.inputs, network.output, network.size_dict)
        if (spent := time.process_time() - start) >= seconds:
            return Found(float(tree.contraction_cost()), spent), tree


def ours(command: str, network: Network, seconds: float, seed: int, limit: int | None) -> Found:
    options = ["--seconds", str(seconds), "--seed", str(seed)]
    options += ["--memory-limit", str(limit)] if limit else []
    start = os.times().children_user
    printed = subprocess.check_output(
        [command, "path", "-", "--json", *options],
        input=json.dumps(dataclasses.asdict(network)).encode(),
        env=os.environ | {"RAYON_NUM_THREADS": "1"},
    )
    return Found(json.loads(printed)["multiply_adds"], os.times().children_user - start)


def compare(
    arguments: argparse.Namespace, network: Network, target: int | None
) -> tuple[float, str, int]:
    """The ratio of the median costs, a row's cells, and the size of their largest intermediate."""
    mine, other, widths = [], [], []
    for seed in range(arguments.seeds):
        found, tree = theirs(network, arguments.seconds, seed, target)
        # cotengra bounds one tensor and we bound all, so we get the peak of its plan in f64.
        limit = 8 * int(tree.peak_size()) if target else None
        mine.append(ours(arguments.command, network, arguments.seconds, seed, limit))
        other.append(found)
        widths.append(int(tree.max_size()))
    costs = [statistics.median(it.multiply_adds for it in runs) for runs in (mine, other)]
    times = [statistics.mean(it.cpu_seconds for it in runs) for runs in (mine, other)]
    ratio = costs[0] / costs[1]
    cells = f"{math.log10(costs[0]):.2f} | {ratio:.3g} | {times[0]:.1f}, {times[1]:.1f}"
    return ratio, cells, min(widths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the cutensor binary")
    parser.add_argument("--networks", type=Path, default=CASES)
    parser.add_argument("--seconds", type=float, default=2, help="for each search")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--slice-up-to", type=int, default=125, metavar="OPERANDS")
    arguments = parser.parse_args()

    columns = "log10 cost | Over cotengra's | CPU-seconds: ours, theirs"
    print(f"| Network | {columns} | Sliced: {columns} |\n{'|---' * 7}|")
    ratios: dict[str, list[float]] = {"Whole": [], "Sliced": []}
    for name, network in networks(arguments.networks).items():
        ratio, whole, width = compare(arguments, network, None)
        ratios["Whole"].append(ratio)
        sliced, target = "| |", width // SHRINKAGE
        is_wide = target >= max(LEAST_TARGET, *map(math.prod, network.shapes))
        if is_wide and len(network.inputs) <= arguments.slice_up_to:
            ratio, sliced, _ = compare(arguments, network, target)
            ratios["Sliced"].append(ratio)
        print(f"| {name} | {whole} | {sliced} |", flush=True)
    for kind, values in ratios.items():
        if values:
            print(f"{kind}: median {statistics.median(values):.2f}, worst {max(values):.2f}")


if __name__ == "__main__":
    main()
