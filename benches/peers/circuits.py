"""Times a brick wall of random two-qubit gates, beside simulators of quantum circuits."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import cirq
import numpy as np
import qiskit
import qiskit_aer
import qsimcirq
import qulacs
from numpy.typing import NDArray
from pennylane_lightning import lightning_qubit_ops
from timing import take_turn

import cutensor_rs as ct

Array = NDArray[Any]
# Each gate is its matrix and the first of its two qubits. Qubit 0 is the slowest in memory.
Circuit = list[tuple[Array, int]]
# Runs a circuit on a state of zeros, and gives the result.
Run = Callable[[], Any]
Simulator = Callable[[Circuit, int], Run]

THREADS = int(os.environ.get("OMP_NUM_THREADS", "2"))


def brick_wall(qubits: int, layers: int) -> Circuit:
    rng = np.random.default_rng(0)
    firsts = [first for layer in range(layers) for first in range(layer % 2, qubits - 1, 2)]
    return [(np.linalg.qr(rng.normal(size=(4, 8)).view(complex))[0], first) for first in firsts]


def ours(dtype: str, together: bool, circuit: Circuit, qubits: int) -> Run:
    gates = [ct.Gate(matrix.astype(dtype), (first, first + 1)) for matrix, first in circuit]
    state = np.empty(2**qubits, dtype)

    def run() -> Array:
        state[0], state[1:] = 1, 0
        for some in [gates] if together else [[gate] for gate in gates]:
            ct.apply_all(some, state.reshape([2] * qubits))
        return state

    return run


def with_qsim(fused: int, circuit: Circuit, qubits: int) -> Run:
    line = cirq.LineQubit.range(qubits)
    gates = cirq.Circuit(cirq.MatrixGate(matrix)(*line[at : at + 2]) for matrix, at in circuit)
    gates.append(cirq.I.on_each(line))
    options = qsimcirq.QSimOptions(max_fused_gate_size=fused, cpu_threads=THREADS)
    simulator = qsimcirq.QSimSimulator(options, circuit_memoization_size=1)
    return lambda: simulator.simulate_into_1d_array(gates)[1]


def with_qulacs(fused: int, circuit: Circuit, qubits: int) -> Run:
    gates, state = qulacs.QuantumCircuit(qubits), qulacs.QuantumState(qubits)
    for matrix, first in circuit:
        gates.add_dense_matrix_gate([qubits - 2 - first, qubits - 1 - first], matrix)
    qulacs.circuit.QuantumCircuitOptimizer().optimize(gates, fused)

    def run() -> Any:
        state.set_zero_state()
        gates.update_quantum_state(state)
        return state.get_vector()

    return run


def with_aer(fused: int, circuit: Circuit, qubits: int) -> Run:
    gates = qiskit.QuantumCircuit(qubits)
    for matrix, first in circuit:
        gates.unitary(matrix, [qubits - 2 - first, qubits - 1 - first])
    gates.save_statevector()
    simulator = qiskit_aer.AerSimulator(
        method="statevector", fusion_max_qubit=fused, max_parallel_threads=THREADS
    )
    return lambda: simulator.run(gates).result().get_statevector()


def with_lightning(circuit: Circuit, qubits: int) -> Run:
    state, result = lightning_qubit_ops.StateVectorC128(qubits), np.empty(2**qubits, complex)

    def run() -> Array:
        state.resetStateVector()
        for matrix, first in circuit:
            state.applyMatrix(matrix, [first, first + 1], False)
        state.getState(result)
        return result

    return run


def fusing(simulator: Callable[[int, Circuit, int], Run]) -> dict[str, Simulator]:
    return {f"fusing {size}": partial(simulator, size) for size in (2, 3, 4)}


PEERS: dict[str, dict[str, dict[str, Simulator]]] = {
    "complex64": {"qsim": fusing(with_qsim)},
    "complex128": {
        "Qulacs": fusing(with_qulacs),
        "Aer": fusing(with_aer),
        "Lightning": {"": with_lightning},
    },
}


def main() -> None:
    parser = argparse.ArgumentParser("benches/peers/run circuits", description=__doc__)
    parser.add_argument("--qubits", type=int, default=22)
    parser.add_argument("--layers", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave out the other simulators")
    arguments = parser.parse_args()
    circuit = brick_wall(arguments.qubits, arguments.layers)

    def measure(simulator: Simulator, gates: Circuit) -> tuple[float, Array]:
        run = simulator(gates, arguments.qubits)
        result = np.array(run())
        return min(take_turn(run) for _ in range(arguments.rounds)), result

    def gates_alone(simulator: Simulator) -> tuple[float, Array]:
        """Leaves out the time to set a state up and to hand it over."""
        seconds, result = measure(simulator, circuit)
        return seconds - measure(simulator, [])[0], result

    print(f"{len(circuit)} gates on {arguments.qubits} qubits, with {THREADS} threads\n")
    print("| Type | Simulator | Seconds | Over `apply_all` |\n|---|---|---|---|")
    for dtype, peers in PEERS.items():
        fastest, expected = gates_alone(partial(ours, dtype, True))
        print(f"| {dtype} | `apply_all` | {fastest:.3f} | |")
        one_by_one: dict[str, Simulator] = {"": partial(ours, dtype, False)}
        rivals = {"Gate by gate": one_by_one} | ({} if arguments.alone else peers)
        for name, settings in rivals.items():
            times = {}
            for setting, simulator in settings.items():
                times[setting], result = gates_alone(simulator)
                if not np.linalg.norm(result - expected) < np.finfo(dtype).eps ** 0.5:
                    raise RuntimeError(f"{name} and apply_all disagree")
            seconds, best = min((seconds, setting) for setting, seconds in times.items())
            label = f"{name}, {best}" if best else name
            print(f"| {dtype} | {label} | {seconds:.3f} | {seconds / fastest:.2f} |", flush=True)


if __name__ == "__main__":
    main()
