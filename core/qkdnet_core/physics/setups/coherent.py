"""The receiver measures quadratures of every pulse. Variances are in shot-noise units."""

import math

from qkdnet_core.physics.attacks.on_qubits import InterceptResend
from qkdnet_core.physics.conditions import transmittance
from qkdnet_core.physics.plan import CoherentDetector, Fit, Plan, Tally
from qkdnet_core.physics.raman import photons_per_mode
from qkdnet_core.physics.setups.base import Means
from qkdnet_core.settings.device import Eve
from qkdnet_core.settings.model import Hardware

# Measuring both quadratures adds one unit, and the state that she sends on has one of its own.
RESENDING_NOISE = 2.0


class CoherentDetection:
    def means(self, link: Hardware, plan: Plan, eve: Eve | None = None) -> Means:
        fit = true_fit(link, plan, transmittance(link))
        resent = fit.slope**2 * RESENDING_NOISE * resent_share(eve)
        key, samples = plan.key_basis_probability, fit.detector.quadratures
        tally = Tally(key * samples, (1 - key) * samples, 0)
        return Means([tally], [0.0], fit._replace(variance=fit.variance + resent))

    def gain(self, link: Hardware, plan: Plan, eta: float) -> float:
        """It cannot show a cut fibre, which only the fit does."""
        return float(eta > 0)

    def effort(self, link: Hardware, plan: Plan, eta: float) -> float:
        return 4.0


def detector_of(link: Hardware) -> CoherentDetector:
    device = link.device
    quadratures = 1 if device.detection == "homodyne" else 2
    return CoherentDetector(device.receiver_efficiency, device.electronic_noise, quadratures)


def true_fit(link: Hardware, plan: Plan, eta: float) -> Fit:
    """Of the pulses that Eve does not resend."""
    efficiency, noise, quadratures = detector = detector_of(link)
    excess = eta * link.device.excess_noise + efficiency * 2 * photons_per_mode(link)
    variance = 1 + noise + excess / quadratures
    return Fit(math.sqrt(eta / quadratures), variance, plan.modulation_variance, detector)


def resent_share(eve: Eve | None) -> float:
    """Her other attack takes only the light that the fibre would lose."""
    return eve.fraction if eve and isinstance(eve.rules, InterceptResend) else 0.0
