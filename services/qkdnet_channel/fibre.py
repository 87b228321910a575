"""The quantum channel of one link: the only code that sees both ends."""

from qkdnet._network.model import Link
from qkdnet._physics.detection import Response, responses, transmittance
from qkdnet._protocol.quantum import MAX_TRAIN_CLICKS, Clicks, Train


def measure(link: Link, train: Train, key_basis_probability: float, seed: bytes) -> Clicks:
    """Send a train down the fibre to a receiver who picks his bases passively.

    `seed` drives nature's choices and the receiver's. Raises ValueError for an impossible train.
    """
    eta = 0.0 if link.fault == "fibre-cut" else transmittance(link)
    undisturbed = responses(link, train.plan.intensities, eta)
    if train.pulses * max(r.click for r in undisturbed) > 2 * MAX_TRAIN_CLICKS[link.backend]:
        raise ValueError("the train is too long to simulate in one piece")
    if link.backend == "qiskit":
        from qkdnet_channel.circuits import measure_on_aer  # Qiskit takes a second to load

        return measure_on_aer(link, eta, train, key_basis_probability, seed)
    fraction = link.eve.fraction if link.eve else 0.0
    attacked = [_intercept_resend(response, fraction) for response in undisturbed]
    return Clicks(*train.expand().sample(attacked, key_basis_probability, seed))


def _intercept_resend(response: Response, fraction: float) -> Response:
    """Eve measures in a random basis and resends at the same intensity, so the gain is unchanged.

    Half the time her basis is wrong, and the receiver's bit is then uniform.
    """
    scrambled = fraction / 2
    return Response(
        response.click, (1 - scrambled) * response.error + scrambled * response.click / 2
    )
