"""The Qiskit back end: every photon that arrives is a qubit in a circuit that Aer runs.

Loss and dark counts are not qubit operations, so they are drawn around the circuits. The key basis
is Z and the test basis is X.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, pauli_error

from qkdnet._network.model import Link
from qkdnet._physics.detection import photon_response
from qkdnet._protocol.quantum import Clicks, Train
from qkdnet_kernel import _native

Flags = NDArray[np.bool_]


class Qubit(NamedTuple):
    """Each basis is True for the key basis."""

    bit: bool
    sender_basis: bool
    intercepted: bool
    eve_basis: bool
    receiver_basis: bool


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
    pulses = train.expand().look_up(slots.tolist())
    qubits = [
        Qubit(pulses[i][0], pulses[i][1], intercepted[i], eve_basis[i], key_basis[i])
        for i in np.flatnonzero(arrived)
    ]

    bits = chance(0.5)  # stands for a dark count alone, and for a double click
    measured = np.zeros(count, dtype=bool)
    measured[arrived] = _run(link, qubits, seed=int(random.integers(1 << 62)))
    single_click = arrived & ~chance(link.device.dark_count_probability)
    bits[single_click] = measured[single_click]
    return Clicks(count, _native.encode_slots(slots.tolist()), _pack(key_basis), _pack(bits))


def circuit_for(qubits: list[Qubit]) -> Any:
    circuit = QuantumCircuit(len(qubits), len(qubits))
    for wire, qubit in enumerate(qubits):
        if qubit.bit:
            circuit.x(wire)
        if not qubit.sender_basis:
            circuit.h(wire)
        if qubit.intercepted:
            # Measuring leaves the state that Eve would resend. The receiver overwrites her result.
            if not qubit.eve_basis:
                circuit.h(wire)
            circuit.measure(wire, wire)
            if not qubit.eve_basis:
                circuit.h(wire)
        circuit.id(wire)  # the fibre, where the noise model acts
        if not qubit.receiver_basis:
            circuit.h(wire)
        circuit.measure(wire, wire)
    return circuit


def _run(link: Link, qubits: list[Qubit], seed: int) -> list[bool]:
    if not qubits:
        return []
    width = link.qubits_per_circuit
    circuits = [circuit_for(qubits[i : i + width]) for i in range(0, len(qubits), width)]
    result = (
        _simulator(link.device.misalignment).run(circuits, shots=1, seed_simulator=seed).result()
    )
    outcomes = []
    for circuit, experiment in zip(circuits, result.results, strict=True):
        (register,) = experiment.data.counts
        outcomes += [bool(int(register, 16) >> wire & 1) for wire in range(circuit.num_qubits)]
    return outcomes


@functools.lru_cache(maxsize=16)
def _simulator(misalignment: float) -> Any:
    noise = NoiseModel()
    if misalignment:
        # Y flips the outcome in both bases alike.
        error = pauli_error([("Y", misalignment), ("I", 1 - misalignment)])
        noise.add_all_qubit_quantum_error(error, "id")
    return AerSimulator(method="stabilizer", noise_model=noise, max_parallel_threads=1)


def _pack(flags: Flags) -> bytes:
    return np.packbits(flags, bitorder="little").tobytes()
