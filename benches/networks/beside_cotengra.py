"""Compares the cost of the orders of `cutensor path` with cotengra's, whole and sliced.

Both search on one thread. cotengra has its annealing and subtree reconfiguration on, and
finishes the trial that it has begun. We get an effort that takes about the same CPU time as
its limit, however busy the machine is. Its results are kept in a file, for the next run.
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

import cotengra
from network_cases import CASES, Network, Record, networks

# Slicing is to shrink the largest intermediate by this factor, if that leaves it this large,
# and larger than any operand.
SHRINKAGE = 32
LEAST_TARGET = 1 << 16
# Our search makes about so many moves in a second, and slicing takes a few times the effort.
MOVES_PER_SECOND = 1.2e7
SLICING_EFFORTS = 3


def theirs(network: Network, seconds: float, seed: int, target: int | None) -> Record:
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
            return {
                "cost": float(tree.contraction_cost()),
                "seconds": spent,
                "width": int(tree.max_size()),
                # It bounds one tensor and we bound all, so we get the peak of its plan in f64.
                "limit": 8 * int(tree.peak_size()) if target else None,
            }


def all_of_theirs(arguments: argparse.Namespace, network: Network) -> dict[str, list[Record]]:
    seeds = range(arguments.seeds)
    runs = {"whole": [theirs(network, arguments.seconds, seed, None) for seed in seeds]}
    target = min(run["width"] for run in runs["whole"]) // SHRINKAGE
    is_wide = target >= max(LEAST_TARGET, *map(math.prod, network.shapes))
    if is_wide and len(network.inputs) <= arguments.slice_up_to:
        runs["sliced"] = [theirs(network, arguments.seconds, seed, target) for seed in seeds]
    return runs


def ours(arguments: argparse.Namespace, network: Network, seed: int, limit: int | None) -> Record:
    effort = arguments.seconds * MOVES_PER_SECOND / (SLICING_EFFORTS if limit else 1)
    options = ["--effort", str(int(effort)), "--seed", str(seed)]
    options += ["--memory-limit", str(limit)] if limit else []
    start = os.times().children_user
    printed = subprocess.check_output(
        [arguments.command, "path", "-", "--json", *options],
        input=json.dumps(dataclasses.asdict(network)).encode(),
        env=os.environ | {"RAYON_NUM_THREADS": "1"},
    )
    cost = json.loads(printed)["multiply_adds"]
    return {"cost": cost, "seconds": os.times().children_user - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the cutensor binary")
    parser.add_argument("kept", type=Path, help="the file for cotengra's results")
    parser.add_argument("--networks", type=Path, default=CASES)
    parser.add_argument("--seconds", type=float, default=2, help="for each search")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--slice-up-to", type=int, default=125, metavar="OPERANDS")
    arguments = parser.parse_args()

    cases = networks(arguments.networks)
    kept = json.loads(arguments.kept.read_text()) if arguments.kept.exists() else {}
    for name in sorted(cases.keys() - kept.keys(), key=lambda name: len(cases[name].inputs)):
        kept[name] = all_of_theirs(arguments, cases[name])
        arguments.kept.write_text(json.dumps(kept))

    print("| Network | log10 cost | Over cotengra's | CPU-seconds | cotengra's |")
    print("|---|---|---|---|---|")
    ratios: dict[str, list[float]] = {"whole": [], "sliced": []}
    for name, network in cases.items():
        for kind, other in kept[name].items():
            mine = [ours(arguments, network, seed, run["limit"]) for seed, run in enumerate(other)]
            costs = [statistics.median(run["cost"] for run in runs) for runs in (mine, other)]
            times = [statistics.mean(run["seconds"] for run in runs) for runs in (mine, other)]
            ratios[kind].append(costs[0] / costs[1])
            cells = f"{math.log10(costs[0]):.2f} | {ratios[kind][-1]:.2f} | {times[0]:.1f}"
            print(f"| {name}, {kind} | {cells} | {times[1]:.1f} |", flush=True)
    for kind, values in ratios.items():
        if values:
            print(f"{kind}: median {statistics.median(values):.2f}, worst {max(values):.2f}")


if __name__ == "__main__":
    main()
