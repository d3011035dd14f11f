"""Times cutensor's CPU engine and its peers in turn, on the same arrays, checking each result."""

import argparse
import json
import math
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
from contestants import CONTESTANTS, PLAIN_PRODUCT, Call, Problem, in_rust, peak, with_numpy
from report import HEADER, PEERS, Result, draw, print_summary, row
from suites import CASES, Case, all_suites
from timing import TURN_SECONDS, own_processor, take_turn, timed

# A peer whose first call outlasts a turn, and is so many times the best peer's, gets no other.
HOPELESS = 2.0


def check(problem: Problem, calls: dict[str, Call]) -> dict[str, float]:
    """Compares every contestant with NumPy, which warms each up. Returns the time of each call."""
    expected, times = None, {}
    for name in sorted(calls, key=lambda name: name != "numpy"):
        problem.output.fill(np.nan)
        with own_processor():
            times[name], returned = timed(calls[name])
        result = np.asarray(returned)
        expected = result.copy() if expected is None else expected
        tolerance = math.sqrt(np.finfo(expected.dtype).eps) * np.linalg.norm(expected)
        if name != "yardstick" and not np.linalg.norm(result - expected) <= tolerance:
            raise RuntimeError(f"{name} and numpy disagree on {problem.expr}")
    return times


def measure(problem: Problem, rounds: int) -> dict[str, float]:
    calls = {name: call for name, prepare in CONTESTANTS.items() if (call := prepare(problem))}
    times = check(problem, calls)
    limit = max(TURN_SECONDS[1], HOPELESS * min(times.get(peer, math.inf) for peer in PEERS))
    for name in [name for name in calls if times[name] <= limit or name not in PEERS] * rounds:
        times[name] = min(times[name], take_turn(calls[name]))
    return {name: problem.work / seconds / 1e9 for name, seconds in times.items()}


def print_overhead() -> None:
    """Times a 2x2x2 product in a loop in Rust, as Python's own overhead would swamp it."""
    problem = Case("tiny", PLAIN_PRODUCT, dict.fromkeys("abc", 2)).problem("f64")
    count = 10_000
    calls = {name: in_rust(name, problem, count=count) for name in ("cutensor", "cutensor plan")}
    check(problem, {"numpy": with_numpy(problem), **calls})
    print()
    for name, call in calls.items():
        print(f"2x2x2 f64, {name}: {take_turn(call) / count * 1e9:.0f} ns")


def main() -> None:
    parser = argparse.ArgumentParser("benches/peers/run", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regex for 'SUITE TYPE CASE'")
    parser.add_argument("--rounds", type=int, default=2, help="turns for each contestant")
    parser.add_argument("--cases", type=Path, default=CASES, help="the folder of the case files")
    parser.add_argument("--chart", type=Path, help="where to draw the ratios, as SVG")
    parser.add_argument("--log", type=Path, help="keeps the results, so that a run can be resumed")
    arguments = parser.parse_args()

    log = arguments.log
    lines = log.read_text().splitlines() if log and log.exists() else []
    results = [Result(**json.loads(line)) for line in lines]
    done = {f"{result.suite} {result.case}" for result in results}
    print(HEADER)
    for stem, (types, cases) in all_suites(arguments.cases).items():
        for element, case in ((element, case) for element in types for case in cases):
            name = f"{stem} {element} {case.name}"
            if re.search(arguments.filter, name) and name not in done:
                speeds = measure(case.problem(element), arguments.rounds)
                results.append(Result(f"{stem} {element}", case.name, speeds))
                print(row(name, results[-1:]), flush=True)
                if log:
                    with log.open("a") as file:
                        print(json.dumps(asdict(results[-1])), file=file)
    print_summary(results)
    print_overhead()
    print(f"Peak of multiply-adds in f64: {peak():.1f} GFLOP/s")
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
