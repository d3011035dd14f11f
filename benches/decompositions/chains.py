"""The algorithms of examples/dmrg.rs and examples/tebd.rs, step for step in NumPy."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

KRYLOV = 8
TIME_STEP = 0.25


def random_chain(sites: int, bond: int, dtype: str) -> list[Array]:
    """A state of norm 1 whose sites are isometries towards the right."""
    rng = np.random.default_rng(0)
    bonds = [min(bond, 2**cut, 2 ** (sites - cut)) for cut in range(sites + 1)]
    states = []
    for left, right in itertools.pairwise(bonds):
        real, imaginary = rng.standard_normal((2, 2 * right, left))
        matrix = real + 1j * imaginary if dtype == "complex128" else real
        states.append(np.linalg.qr(matrix).Q.T.reshape(left, 2, right).copy())
    return states


def split(
    theta: Array, bond: int, cutoff: float, rightwards: bool, normalize: bool
) -> tuple[Array, Array, float]:
    """The two new sites, and the discarded weight."""
    left, right = theta.shape[0], theta.shape[3]
    u, s, vh = np.linalg.svd(theta.reshape(2 * left, 2 * right), full_matrices=False)
    kept = min(bond, int(np.sum(s >= cutoff * s[0])))
    discarded = float(s[kept:] @ s[kept:] / (s @ s))
    u, s, vh = u[:, :kept], s[:kept], vh[:kept]
    if normalize:
        s = s / np.linalg.norm(s)
    u, vh = (u, s[:, None] * vh) if rightwards else (u * s, vh)
    return u.reshape(left, 2, kept), vh.reshape(kept, 2, right), discarded


def evolve(states: list[Array], bond: int) -> float:
    """One step of TEBD. Returns the sum of the norms that were cut off."""
    coupling = np.array([[1, 0, 0, 0], [0, -1, 2, 0], [0, 2, -1, 0], [0, 0, 0, 1]]) / 4
    values, vectors = np.linalg.eigh(coupling)
    gate = vectors * np.exp(-0.5j * TIME_STEP * values) @ vectors.T
    sites = range(len(states) - 1)
    lost = 0.0
    for site, rightwards in [(site, True) for site in sites] + [(at, False) for at in sites[::-1]]:
        pair = np.tensordot(states[site], states[site + 1], 1)
        theta = (gate @ pair.reshape(len(pair), 4, -1)).reshape(pair.shape)
        states[site], states[site + 1], discarded = split(theta, bond, 1e-14, rightwards, False)
        lost += discarded**0.5
    return lost


def lanczos(operator: Callable[[Array], Array], vector: Array) -> tuple[float, Array]:
    basis: list[Array] = []
    projected = np.zeros((KRYLOV, KRYLOV))
    length = np.linalg.norm(vector)
    while len(basis) < KRYLOV and length > 1e-7:
        vector /= length
        basis.append(vector)
        vector = operator(vector)
        for index, earlier in reversed(list(enumerate(basis))):
            projected[len(basis) - 1, index] = overlap = np.vdot(earlier, vector)
            vector -= overlap * earlier
        length = np.linalg.norm(vector)
    energies, vectors = np.linalg.eigh(projected[: len(basis), : len(basis)])
    return float(energies[0]), np.tensordot(vectors[:, 0], np.array(basis), 1)


class Chain:
    """Its environments are `Awa` on the left and `Cuc` on the right, and its operator is `wvSs`."""

    def __init__(self, states: list[Array]) -> None:
        up, z, one = np.array([[0.0, 1.0], [0.0, 0.0]]), np.diag([0.5, -0.5]), np.eye(2)
        self.operator = np.zeros((5, 5, 2, 2))
        self.operator[0, :4] = [one, up, up.T, z]
        self.operator[1:, 4] = [up.T / 2, up / 2, z, one]
        self.states = list(states)
        self.lefts = [np.eye(5)[0].reshape(1, 5, 1)]
        self.rights = [np.eye(5)[4].reshape(1, 5, 1)]
        for site in range(len(states) - 1, 1, -1):
            self.push_right(site)

    def sweep(self, bond: int) -> float:
        last = len(self.states) - 2
        for site in range(last):
            self.optimise(site, bond, True)
            self.push_left(site)
            self.rights.pop()
        for site in range(last, 0, -1):
            self.optimise(site, bond, False)
            self.push_right(site + 1)
            self.lefts.pop()
        return self.optimise(0, bond, False)

    def optimise(self, site: int, bond: int, rightwards: bool) -> float:
        left, right = self.lefts[-1], self.rights[-1].reshape(len(self.rights[-1]), -1)
        both = np.einsum("wvSs,vuTt->STuwst", self.operator, self.operator).reshape(20, 20)

        def hamiltonian(theta: Array) -> Array:
            # Three products that need no transposition, unlike those of `einsum`.
            image = left.reshape(-1, len(theta)) @ theta.reshape(len(theta), -1)
            image = both @ image.reshape(len(theta), 20, -1)
            return np.reshape(image.reshape(4 * len(theta), -1) @ right.T, theta.shape)

        guess = np.tensordot(self.states[site], self.states[site + 1], 1)
        energy, theta = lanczos(hamiltonian, guess)
        self.states[site], self.states[site + 1], _ = split(theta, bond, 1e-12, rightwards, True)
        return energy

    def push_left(self, site: int) -> None:
        ket = self.states[site]
        part = np.tensordot(np.tensordot(self.lefts[-1], ket, 1), self.operator, ([1, 2], [0, 3]))
        self.lefts.append(np.tensordot(ket, part, ([0, 1], [0, 3])).transpose(0, 2, 1).copy())

    def push_right(self, site: int) -> None:
        ket = self.states[site]
        part = np.tensordot(ket, self.rights[-1], ([2], [2]))
        part = np.tensordot(part, self.operator, ([1, 3], [3, 1]))
        self.rights.append(np.tensordot(ket, part, ([1, 2], [3, 1])).transpose(0, 2, 1).copy())
