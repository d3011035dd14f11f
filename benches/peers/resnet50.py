"""Times cutensor's CPU engine and torch in turn on the convolutions of ResNet-50, in f32."""

import argparse
import json
import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
import torch
from contestants import Array, Call, Problem, in_rust
from suites import CASES
from timing import take_turn

# The labels of the input, the filter and the output.
LAYOUTS = {"nchw": ("nchw", "kchw", "nkhw"), "nhwc": ("nhwc", "khwc", "nhwk")}
# Which of those three are the two operands of a pass, and which is its result.
PASSES = {"forward": (0, 1, 2), "input-gradient": (2, 1, 0), "filter-gradient": (0, 2, 1)}


@dataclass
class Layer:
    name: str
    channels: tuple[int, int]
    size: int
    filter: int
    stride: int
    padding: int
    count: int

    @property
    def output(self) -> int:
        return (self.size + 2 * self.padding - self.filter) // self.stride + 1

    def flops(self, batch: int) -> int:
        return 2 * batch * self.channels[0] * self.channels[1] * (self.output * self.filter) ** 2


@dataclass
class Timing:
    count: int
    flops: int
    ours: float
    torch: float


def operands(layer: Layer, batch: int, layout: str) -> list[Array]:
    rng = np.random.default_rng(0)
    sizes = [layer.size, layer.filter, layer.output]
    leading = {"n": batch, "c": layer.channels[0], "k": layer.channels[1]}
    return [
        rng.random([leading.get(label, size) for label in labels], np.float32) - np.float32(0.5)
        for labels, size in zip(LAYOUTS[layout], sizes, strict=True)
    ]


def with_torch(layer: Layer, which: str, tensors: list[torch.Tensor]) -> Call:
    x, w, y = tensors
    stride, padding = [layer.stride] * 2, [layer.padding] * 2
    if which == "forward":
        return lambda: torch.conv2d(x, w, None, stride, padding)
    result = PASSES[which][2]
    wanted = [tensor == result for tensor in range(3)]
    arguments = (y, x, w, None, stride, padding, [1, 1], False, [0, 0], 1, wanted)
    return lambda: torch.ops.aten.convolution_backward(*arguments)[result]


def measure(layer: Layer, which: str, layout: str, batch: int, rounds: int) -> Timing:
    arrays = operands(layer, batch, layout)
    # torch lists the channels second, wherever they lie in memory.
    tensors = [torch.from_numpy(array).movedim(layout.index("c"), 1) for array in arrays]
    a, b, result = PASSES[which]
    expr = "{},{}->{}".format(*(LAYOUTS[layout][tensor] for tensor in PASSES[which]))
    settings = {"pass": which, "stride": layer.stride, "padding": layer.padding}
    problem = Problem(expr, {}, [arrays[a], arrays[b]], arrays[result])
    ours = in_rust("cutensor", problem, convolution=settings)
    theirs = with_torch(layer, which, tensors)

    ours()
    expected = theirs()
    if not (tensors[result] - expected).norm() <= 1e-4 * expected.norm():
        raise RuntimeError(f"cutensor and torch disagree on {which} {layout} {layer.name}")
    turns = [(take_turn(ours), take_turn(theirs)) for _ in range(rounds)]
    return Timing(layer.count, layer.flops(batch), *map(min, zip(*turns, strict=True)))


def row(name: str, timings: list[Timing]) -> str:
    """The speeds over all the layers, each as often as the network has it."""
    flops = sum(timing.count * timing.flops for timing in timings) / 1e9
    ours = flops / sum(timing.count * timing.ours for timing in timings)
    theirs = flops / sum(timing.count * timing.torch for timing in timings)
    return f"{name:44}{ours:10.1f}{theirs:10.1f}{ours / theirs:8.2f}"


def main() -> None:
    parser = argparse.ArgumentParser("benches/peers/run resnet50", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regex for 'PASS LAYOUT LAYER'")
    parser.add_argument("--rounds", type=int, default=2, help="turns for each contestant")
    parser.add_argument("--batch", type=int, default=8, help="the number of images")
    arguments = parser.parse_args()

    lines = (CASES / "resnet50.jsonl").read_text().splitlines()
    layers = [Layer(**json.loads(line)) for line in lines]
    header = f"{'GFLOP/s':44}{'cutensor':>10}{'torch':>10}{'ratio':>8}"
    print(header)
    networks = defaultdict(list)
    for which, layout in ((which, layout) for which in PASSES for layout in LAYOUTS):
        for layer in layers:
            if re.search(arguments.filter, name := f"{which} {layout} {layer.name}"):
                timing = measure(layer, which, layout, arguments.batch, arguments.rounds)
                networks[f"{which} {layout}"].append(timing)
                print(row(name, [timing]), flush=True)
    print(f"\n{header}{'layers: geometric mean':>24}{'least':>8}")
    for name, timings in networks.items():
        ratios = [timing.torch / timing.ours for timing in timings]
        print(f"{row(name, timings)}{geometric_mean(ratios):24.2f}{min(ratios):8.2f}")


if __name__ == "__main__":
    main()
