"""What the formulas expect of a link, with no eavesdropper and no simulation."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from qkdnet_core.physics.assumptions import broken_assumptions
from qkdnet_core.physics.bisection import last_true
from qkdnet_core.physics.conditions import at, channel_transmittance, with_device
from qkdnet_core.physics.expectation import expectation
from qkdnet_core.physics.tuning import highest_useful_qber, tuned_plan, tuned_values
from qkdnet_core.reconciliation import RECONCILERS
from qkdnet_core.settings.device import PRESETS
from qkdnet_core.settings.model import MAX_LENGTH_KM, Link
from qkdnet_lab.planning.expected_round import expected_round
from qkdnet_lab.planning.progress import Report, part, unreported

_REACH_STEPS = 14


def forecast(
    link: Link, efficiency: float | None = None, seconds: float = 0.0, report: Report = unreported
) -> dict[str, Any]:
    """docs/planning.md describes each field."""
    given, link = link, at(link, seconds)
    plan, fibre = tuned_plan(link), channel_transmittance(link)
    expected, round_ = expectation(link, plan), expected_round(link, efficiency)
    # The reach is that of a mended link, and delay does not shorten it.
    sound = link.model_copy(update={"fault": "none", "classical_delay_ms": 0.0})
    published = PRESETS[link.device.preset].reconciliation_efficiency
    if link.reconciliation not in RECONCILERS.built_in:
        published = None
    asymptotic_efficiency = efficiency or published or link.reconciler.expected_efficiency

    has_limit = link.rules.has_asymptotic_bound

    def rate(link: Link) -> float:
        return finite_rate(link, efficiency)

    def limit(link: Link) -> float:
        return asymptotic_rate(link, asymptotic_efficiency)

    return {
        "protocol": link.protocol,
        "bound": link.rules.bound,
        "attacks_covered": link.rules.attacks_covered,
        "broken_assumptions": broken_assumptions(link),
        "epsilon_secret": link.epsilon_secret if link.claims_epsilon else None,
        "serves_keys": link.serves_keys,
        "at_seconds": None if link is given else seconds,
        "length_km": link.length_km,
        "loss_db": link.total_loss_db,
        "qber": expected.qber,
        "qber_limit": highest_useful_qber(link, plan),
        "block_bits": link.block_bits,
        "block_seconds": round_.light_seconds,
        "round_seconds": round_.seconds,
        "secret_bits": math.floor(round_.secret_bits),
        "auth_key_bits": round(round_.auth_key_bits),
        "modelled_key_rate_bps": round_.net_bits / round_.seconds,
        "key_rate_bps": round_.net_bits / round_.seconds,
        "bits_per_pulse": round_.net_bits / round_.pulses,
        "reason": round_.reason,
        "reach_km": _reach(sound, rate, part(report, 0, 2)),
        "asymptotic_bits_per_pulse": limit(link) if has_limit else None,
        "asymptotic_reach_km": _reach(link, limit, part(report, 1, 2)) if has_limit else None,
        "asymptotic_efficiency": asymptotic_efficiency,
        "threshold_qber": threshold(link) if has_limit else None,
        "plob_bits_per_pulse": plob(fibre),
        **tuned_values(link, plan),
    }


def finite_rate(link: Link, efficiency: float | None = None) -> float:
    """Net bits a pulse, in the link's own blocks."""
    round_ = expected_round(link, efficiency)
    return round_.net_bits / round_.pulses


def asymptotic_rate(link: Link, efficiency: float) -> float:
    """Secret bits a pulse in endless blocks, with the best signal intensity or overlap."""
    rules = link.rules

    def rate(setting: float) -> float:
        expected = expectation(link, plan := rules.endless_plan(setting))
        evidence = expected.after_correction(efficiency)
        return rules.asymptotic_bits(plan, evidence) / expected.block_pulses

    chosen = link.intensities[0] if link.intensities else link.state_overlap
    if chosen or not rules.endless_range:
        return max(0.0, rate(chosen or 0.0))
    return max(0.0, _highest(rate, *rules.endless_range))


def threshold(link: Link) -> float | None:
    """The highest misalignment that the protocol survives.

    That is with single photons, no loss, endless blocks and perfect error correction.
    """
    if not link.source.sends_qubits and link.rules.has_own_bound:
        return None  # its bound is for laser pulses, and BB84's would not stand for it
    protocol = link.protocol if link.source.sends_qubits else "bb84"
    ideal = Link(between=link.between, protocol=protocol, length_km=0, device={"preset": "ideal"})
    return last_true(
        lambda noise: asymptotic_rate(with_device(ideal, misalignment=noise), 1) > 0, 0, 0.25, 16
    )


def plob(transmittance: float) -> float | None:
    """Pirandola et al., Nat. Commun. 8, 15043 (2017). None without loss."""
    return -math.log1p(-transmittance) / math.log(2) if transmittance < 1 else None


def _reach(link: Link, rate: Callable[[Link], float], report: Report) -> float | None:
    """0 if there is no key at any length, and None if there is some at the longest allowed."""
    tries = itertools.count()

    def has_key(length_km: float) -> bool:
        report(next(tries) / (_REACH_STEPS + 2))
        return rate(link.of_length(length_km)) > 0

    if has_key(MAX_LENGTH_KM):
        return None
    return round(last_true(has_key, 0, MAX_LENGTH_KM, steps=_REACH_STEPS), 1) if has_key(0) else 0.0


def _highest(rate: Callable[[float], float], low: float, high: float) -> float:
    """Near its reach a link has key only in a narrow range, so a grid comes before the search."""
    from scipy.optimize import minimize_scalar

    step = (high - low) / 12
    centre = max((low + step * index for index in range(13)), key=rate)
    around = max(low, centre - step), min(high, centre + step)
    found = minimize_scalar(lambda x: -rate(x), bounds=around, options={"xatol": 1e-3})
    return max(rate(centre), -float(found.fun))
