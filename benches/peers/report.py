"""The tables and the chart of a comparison."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

PEERS = ["numpy", "pytblis", "torch", "tcontract"]
COLUMNS = ["cutensor", *PEERS, "yardstick", "our 3M"]
HEADER = f"{'GFLOP/s, or GB/s':52}{''.join(f'{name:>10}' for name in COLUMNS)}  over best peer"


@dataclass
class Result:
    suite: str
    case: str
    speeds: dict[str, float]

    @property
    def ratio(self) -> float:
        """Our speed over that of the fastest peer."""
        return self.speeds["cutensor"] / max(self.speeds.get(peer, 0) for peer in PEERS)


def row(name: str, results: list[Result]) -> str:
    """Geometric means."""
    speeds = (
        f"{geometric_mean(result.speeds[column] for result in results):10.1f}"
        if all(column in result.speeds for result in results)
        else " " * 10
        for column in COLUMNS
    )
    ratio = geometric_mean(result.ratio for result in results)
    return f"{name:52}{''.join(speeds)}{ratio:8.2f}"


def grouped(results: list[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups


def print_summary(results: list[Result]) -> None:
    print(f"\n{HEADER}")
    for name, family in grouped(results, lambda r: f"{r.suite} {r.case.split('/')[0]}").items():
        print(row(name, family))
    print(f"\n{HEADER}")
    for name, suite in grouped(results, lambda r: r.suite).items():
        worst = min(suite, key=lambda r: r.ratio)
        print(f"{row(name, suite)}, least {worst.ratio:.2f} on {worst.case}")


def draw(results: list[Result], path: Path) -> None:
    suites = grouped(results, lambda r: r.suite)
    figure = Figure(figsize=(8, 1 + 0.45 * len(suites)), layout="constrained")
    axes = figure.subplots()
    for height, suite in enumerate(suites.values()):
        ratios = [result.ratio for result in suite]
        spread = [height + (index % 5 - 2) / 12 for index in range(len(ratios))]
        axes.scatter(ratios, spread, s=14, alpha=0.6, color="tab:blue", linewidths=0)
        axes.scatter(geometric_mean(ratios), height, s=400, marker="|", color="black")
    axes.axvline(1, color="tab:red", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(suites)), list(suites))
    axes.invert_yaxis()
    axes.set_xlabel("Speed over the fastest peer: dots are cases, bars are geometric means")
    figure.savefig(path, metadata={"Date": None})
