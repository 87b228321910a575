"""What two threshold detectors see at the end of a fibre. A double click gives a random bit."""

import math
from typing import NamedTuple

from qkdnet._network.model import Device, Link


class Response(NamedTuple):
    """Per pulse: the chance of a click, and of a click with the wrong bit in a matching basis."""

    click: float
    error: float


def transmittance(link: Link) -> float:
    """The chance that a photon crosses the fibre and is detected."""
    loss_db = link.device.attenuation_db_per_km * link.length_km
    return link.device.receiver_efficiency * math.pow(10, -loss_db / 10)


def laser_response(device: Device, eta: float, mu: float) -> Response:
    """A phase-randomised pulse sends independent Poisson counts to the two detectors.

    This is the model of Ma, Qi, Zhao and Lo (2005), with double clicks kept exactly.
    """
    log_no_dark_count = math.log1p(-device.dark_count_probability)
    right = -math.expm1(log_no_dark_count - eta * mu * (1 - device.misalignment))
    wrong = -math.expm1(log_no_dark_count - eta * mu * device.misalignment)
    return Response(click=right + wrong - right * wrong, error=wrong * (1 - right / 2))


def photon_response(device: Device, eta: float) -> Response:
    """A single photon reaches one detector or none; a dark count in the other doubles the click."""
    dark, misalignment = device.dark_count_probability, device.misalignment
    background = dark * (2 - dark)
    wrong_if_detected = misalignment * (1 - dark) + dark / 2
    return Response(
        click=min(1.0, eta + (1 - eta) * background),
        error=eta * wrong_if_detected + (1 - eta) * background / 2,
    )


def responses(link: Link, intensities: tuple[float, ...], eta: float) -> list[Response]:
    if link.protocol == "bb84":
        return [photon_response(link.device, eta)]
    return [laser_response(link.device, eta, mu) for mu in intensities]
