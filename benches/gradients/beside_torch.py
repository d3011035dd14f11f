"""Times gradients beside their values and torch's. `benches/peers/run gradients` runs it."""

import argparse
import json
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from timing import timed

import cutensor_rs as ct

Einsum = Callable[..., Any]
SITES, BATCH = 32, 256


class Server:
    """`benches gradients`, which runs one of its programs for each request."""

    def __init__(self, command: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.setup = json.loads(self.answer())

    def answer(self) -> str:
        assert self.process.stdout is not None
        return self.process.stdout.readline()

    def ask(self, request: str, name: str) -> list[float]:
        print(request, name, file=self.process.stdin, flush=True)
        return [float(word) for word in self.answer().split()]


def least(calls: Sequence[Callable[[], Any]], rounds: int) -> Any:
    """The least seconds of each. They take turns, so that a busy moment slows all alike."""
    seconds = [float("inf")] * len(calls)
    for _ in range(rounds):
        for number, call in enumerate(calls):
            seconds[number] = min(seconds[number], timed(call)[0])
    return seconds


def ipeps_gradient(start: Any, states: int, steps: int) -> list[float]:
    """`examples/ipeps.rs` in torch, with each network in its best order."""
    e, leaf = torch.einsum, start.clone().requires_grad_()
    a, pair = leaf, leaf.shape[1] ** 2
    for reflection in [(0, 1, 4, 3, 2), (0, 3, 2, 1, 4), (0, 2, 1, 4, 3)]:
        a = a + a.permute(reflection)
    open_site = e("suldr,SULDR->sSuUlLdDrR", a, a).reshape(2, 2, *[pair] * 4)
    site, end = e("ssuldr->uldr", open_site), torch.eye(a.shape[1], dtype=a.dtype).flatten()
    corner, edge = e("ulxy,u,l->xy", site, end, end), e("uxsy,u->xsy", site, end)
    for _ in range(steps):
        both = e("yuX,ylY->XuYl", e("xy,xuX->yuX", corner, edge), edge)
        larger = e("XuYl,uldr->XrYd", both, site).flatten(2).flatten(0, 1)
        values, vectors = torch.linalg.eigh(larger)
        kept = values.detach().abs().argsort(descending=True)[:states]
        corner, u = values[kept].diag(), vectors[:, kept].reshape(len(edge), pair, -1)
        edge = e("xYsl,Yly->xsy", e("rxuY,ulsr->xYsl", e("Xrx,XuY->rxuY", u, edge), site), u)
        corner, edge = corner / corner.detach().norm(), edge / edge.detach().norm()
    h = torch.tensor([-1, 0, 0, -2, 0, 1, 0, 0, 0, 0, 1, 0, -2, 0, 0, -1], dtype=a.dtype) / 2
    side = e("aly,yb->alb", e("ax,xly->aly", corner, edge), corner)
    around = e("lbuA,bdB->uldAB", e("alb,auA->lbuA", side, edge), edge)
    half = e("uldAB,sSuldr->sSArB", around, open_site)
    density = e("sSArB,tTArB->stST", half, half)
    energy = density.flatten() @ h / e("stst", density)
    energy.backward()
    return [energy.item(), leaf.grad.norm().item()]


def site_in_one_call(einsum: Einsum, left: Any, core: Any, features: Any) -> Any:
    return einsum("bl,lsr,bs->br", left, core, features)


def site_by_pairs(einsum: Einsum, left: Any, core: Any, features: Any) -> Any:
    return einsum("bsr,bs->br", einsum("bl,lsr->bsr", left, core), features)


def site_by_hand(_: Einsum, left: Any, core: Any, features: Any) -> Any:
    return (left[:, :, None] * features[:, None, :]).flatten(1) @ core.flatten(0, 1)


def training_step(bond: int, site: Callable[..., Any], einsum: Einsum) -> Callable[[], float]:
    """A step of SGD for an MPS that classifies a batch of rows of pixels."""
    torch.manual_seed(0)
    eye = torch.eye(bond)[:, None, :]
    cores = [(eye + 0.01 * torch.randn(bond, 2, bond)).requires_grad_() for _ in range(SITES)]
    pixels, labels = torch.rand(SITES, BATCH), torch.randint(bond, (BATCH,))
    rows, optimiser = list(torch.stack([pixels, 1 - pixels], -1)), torch.optim.SGD(cores, lr=0.01)

    def step() -> float:
        left = torch.ones(BATCH, bond)
        for core, features in zip(cores, rows, strict=True):
            left = site(einsum, left, core, features)
        loss = torch.nn.functional.cross_entropy(left, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return float(loss.item())

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benches", help="the program of the package `benches`")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    server = Server([options.benches, "gradients"])

    print("| Program | Value, ms | With its gradient | Ratio |\n|---|---|---|---|")
    for name in server.setup["cases"]:
        calls = [partial(server.ask, request, name) for request in ("value", "gradient")]
        value, both = least(calls, rounds=options.rounds)
        print(f"| {name} | {1e3 * value:.1f} | {1e3 * both:.1f} | {both / value:.2f} |")

    print("\n| Work | Ours, ms | torch | torch over ours |\n|---|---|---|---|")
    bond, states, steps = (server.setup[key] for key in ("bond", "states", "steps"))
    start = torch.tensor(server.setup["start"], dtype=torch.float64).reshape(2, *[bond] * 4)
    pair = [partial(server.ask, "gradient", "iPEPS"), partial(ipeps_gradient, start, states, steps)]
    torch.testing.assert_close(pair[0](), pair[1](), rtol=1e-6, atol=0)
    ours, theirs = least(pair, rounds=options.rounds)
    print(f"| iPEPS gradient | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.2f} |")

    # opt_einsum would search for an order on each call, and the one from left to right is the best.
    torch.backends.opt_einsum.enabled = False
    for bond in (8, 48):
        forms = [site_in_one_call, site_in_one_call, site_by_pairs, site_by_hand]
        einsums = [ct.einsum, *[torch.einsum] * 3]
        all_steps = [training_step(bond, *it) for it in zip(forms, einsums, strict=True)]
        torch.testing.assert_close(*[(step(), step()) for step in all_steps[:2]], rtol=1e-4, atol=0)
        ours, *peers = least(all_steps, rounds=8 * options.rounds)
        for peer, theirs in [("torch.einsum", min(peers[:2])), ("`@` by hand", peers[2])]:
            row = f"{1e3 * ours:.2f} | {1e3 * theirs:.2f} | {theirs / ours:.2f}"
            print(f"| MPS step at a bond of {bond}, beside {peer} | {row} |")


if __name__ == "__main__":
    main()
