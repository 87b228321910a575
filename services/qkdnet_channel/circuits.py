"""The Qiskit back end: every photon that arrives is a qubit in a circuit that Aer runs.

Loss and dark counts are not qubit operations, so they are drawn around the circuits. The key basis
is Z and the test basis is X.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, pauli_error

from qkdnet._network.model import Link
from qkdnet._physics.detection import photon_response
from qkdnet._protocol.packing import Flags, pack
from qkdnet._protocol.quantum import Clicks, Train
from qkdnet_kernel import _native

# A state vector is fastest for a few qubits. Unentangled ones stay cheap as a matrix product.
_WIDEST_STATE_VECTOR = 8


def measure_on_aer(
    link: Link, eta: float, train: Train, key_basis_probability: float, seed: bytes
) -> Clicks:
    random = np.random.Generator(np.random.Philox(int.from_bytes(seed)))
    click = photon_response(link.device, eta).click
    count = int(random.binomial(train.pulses, click))
    slots = np.sort(random.choice(train.pulses, count, replace=False))

    def chance(probability: float) -> Flags:
        return random.random(count) < probability

    arrived = chance(eta / click if click else 0.0)
    key_basis = chance(key_basis_probability)
    intercepted, eve_basis = chance(link.eve.fraction if link.eve else 0.0), chance(0.5)
    sent = np.array(train.expand().look_up(slots.tolist()), dtype=bool).reshape(count, 3)
    angles = np.stack(
        [np.pi * sent[:, 0] + _turn(sent[:, 1]), _turn(eve_basis), _turn(key_basis)], axis=1
    )

    bits = chance(0.5)  # stands for a dark count alone, and for a double click
    measured = np.zeros(count, dtype=bool)
    for tapped in (False, True):
        qubits, width = np.flatnonzero(arrived & (intercepted == tapped)), link.qubits_per_circuit
        whole = len(qubits) - len(qubits) % width
        for groups in (qubits[:whole].reshape(-1, width), qubits[whole:].reshape(1, -1)):
            if groups.size:
                seed_for_aer = int(random.integers(1 << 62))
                measured[groups] = _run(link, angles[groups], tapped, seed_for_aer)
    single_click = arrived & ~chance(link.device.dark_count_probability)
    bits[single_click] = measured[single_click]
    return Clicks(count, _native.encode_slots(slots.tolist()), pack(key_basis), pack(bits))


@functools.lru_cache(maxsize=32)
def circuit_for(width: int, intercepted: bool) -> tuple[Any, list[Any]]:
    """The circuit, and its angles: each wire's preparation, Eve's basis and the receiver's."""
    circuit = QuantumCircuit(width, width)
    prepare, eve, receive = (ParameterVector(name, width) for name in ("prepare", "eve", "receive"))
    for wire in range(width):
        circuit.ry(prepare[wire], wire)
        if intercepted:
            # Measuring leaves the state that Eve would resend. The receiver overwrites her result.
            circuit.ry(-eve[wire], wire)
            circuit.measure(wire, wire)
            circuit.ry(eve[wire], wire)
        circuit.id(wire)  # the fibre, where the noise model acts
        circuit.ry(-receive[wire], wire)
        circuit.measure(wire, wire)
    return circuit, [prepare, eve if intercepted else [], receive]


def _turn(key_basis: Flags) -> NDArray[np.float64]:
    """The rotation about Y that takes the Z basis to the one named."""
    return np.where(key_basis, 0.0, np.pi / 2)


def _run(link: Link, angles: NDArray[np.float64], intercepted: bool, seed: int) -> list[list[int]]:
    """One shot of each circuit. `angles` is indexed by circuit, wire and role."""
    width = angles.shape[1]
    circuit, roles = circuit_for(width, intercepted)
    values = {
        parameter: angles[:, wire, role].tolist()
        for role, parameters in enumerate(roles)
        for wire, parameter in enumerate(parameters)
    }
    simulator = _simulator(link.device.misalignment, wide=width > _WIDEST_STATE_VECTOR)
    result = simulator.run(circuit, parameter_binds=[values], shots=1, seed_simulator=seed).result()
    registers = (int(next(iter(experiment.data.counts)), 16) for experiment in result.results)
    return [[register >> wire & 1 for wire in range(width)] for register in registers]


@functools.lru_cache(maxsize=16)
def _simulator(misalignment: float, wide: bool) -> Any:
    noise = NoiseModel()
    if misalignment:
        # Y flips the outcome in both bases alike.
        error = pauli_error([("Y", misalignment), ("I", 1 - misalignment)])
        noise.add_all_qubit_quantum_error(error, "id")
    method = "matrix_product_state" if wide else "statevector"
    return AerSimulator(method=method, noise_model=noise, max_parallel_threads=1)
