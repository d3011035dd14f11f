"""The benchmark's networks, as cotengra takes them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cotengra

CASES = Path(__file__).parents[2] / "tests/cases/networks.jsonl"

Record = dict[str, Any]


@dataclass
class Network:
    inputs: list[tuple[str, ...]]
    output: tuple[str, ...]
    size_dict: dict[str, int]

    @property
    def shapes(self) -> list[list[int]]:
        return [[self.size_dict[mode] for mode in modes] for modes in self.inputs]


def read(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def networks(path: Path) -> dict[str, Network]:
    symbol = cotengra.get_symbol
    return {
        case["name"]: Network(
            [tuple(map(symbol, modes)) for modes in case["inputs"]],
            tuple(map(symbol, case["output"])),
            {symbol(int(mode)): extent for mode, extent in case["extents"].items()},
        )
        for case in read(path)
    }
