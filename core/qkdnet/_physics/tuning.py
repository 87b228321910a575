"""Chooses intensities, basis bias and block size from the link's model.

Only the settings are consulted, never a round's counts, so no message can steer the tuning.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from qkdnet._network.model import MAX_BLOCK_BITS, Link
from qkdnet._physics.finite_key import binary_entropy, secret_bits
from qkdnet._physics.plan import Plan, Tally, expected_tallies, total

TYPICAL_EFFICIENCY = 1.1
WORST_EFFICIENCY = 1.25
STUDY_QBER_LIMIT = 0.11

# What the search varies: (lowest, highest, start for a large block, start for a small block).
_KNOBS = {
    "signal": (0.05, 1.5, 0.53, 0.55),
    "decoy_to_signal": (0.05, 0.9, 0.45, 0.25),
    "signal_share": (0.01, 0.95, 0.35, 0.08),
    "decoy_share_of_rest": (0.05, 0.95, 0.68, 0.55),
    "key_basis": (0.5, 0.99, 0.82, 0.55),
}


def tuned_plan(link: Link) -> Plan:
    """The link's own block, with the most key per pulse over the settings that it leaves open."""
    return _study_plan(link.block_bits) if link.is_study else _tune(link, link.block_bits)


def plan_for_exchange(link: Link, wanted_bits: int) -> Plan | None:
    """About the smallest block that gives the bits even on a five-sigma bad day, if any does."""
    if link.is_study:
        return _study_plan(wanted_bits) if link.allows_block(wanted_bits) else None

    def suffices(block_bits: int) -> bool:
        return cautious_secret_bits(link, _tune(link, block_bits)) >= wanted_bits

    too_small, enough = wanted_bits, MAX_BLOCK_BITS[link.backend]
    if not suffices(enough):
        return None
    while enough > 1.15 * too_small:
        middle = round(math.sqrt(too_small * enough))
        too_small, enough = (too_small, middle) if suffices(middle) else (middle, enough)
    return _tune(link, enough)


def settings_with_plan(link: Link, plan: Plan | None) -> dict[str, Any]:
    """The link as JSON, with its id, and with the tuned values in place of those left open."""
    settings = {"id": link.id, **link.model_dump(mode="json")}
    if plan:
        settings["key_basis_probability"] = plan.key_basis_probability
    if plan and link.protocol == "decoy-bb84":
        settings["intensities"] = list(plan.intensities)
        settings["intensity_probabilities"] = list(plan.intensity_probabilities)
    return settings


def expected_secret_bits(link: Link, plan: Plan) -> float:
    return _after_correction(plan, expected_tallies(link, plan)[1])


def cautious_secret_bits(link: Link, plan: Plan) -> float:
    """As if every count strayed five sigma in the direction that costs key."""

    def stray(count: float, sign: int) -> float:
        return max(0.0, count + sign * (5 * math.sqrt(count) + 9))

    expected = expected_tallies(link, plan)[1]
    key_errors = stray(plan.block_bits * _error_rate(expected), +1)
    leaked = WORST_EFFICIENCY * plan.block_bits * binary_entropy(key_errors / plan.block_bits)
    if len(expected) == 1:
        ((key, test, errors),) = expected
        return secret_bits(plan, [Tally(key, stray(test, -1), stray(errors, +1))], leaked)
    unlucky = [
        Tally(stray(key, sign), stray(test, sign), stray(errors, -sign))
        for (key, test, errors), sign in zip(expected, (+1, -1, +1), strict=True)
    ]
    return secret_bits(plan, unlucky, leaked)


@functools.lru_cache(maxsize=1024)
def highest_useful_qber(link: Link, plan: Plan) -> float | None:
    """The error rate at which the key's length reaches zero, as noise or Eve randomises bits."""
    clean = expected_tallies(link, plan)[1]

    def scrambled(share: float) -> list[Tally]:
        return [
            Tally(key, test, errors + share * (test / 2 - errors)) for key, test, errors in clean
        ]

    if link.is_study or _after_correction(plan, clean) <= 0:
        return STUDY_QBER_LIMIT if link.is_study else None
    with_key, without = 0.0, 1.0
    for _ in range(24):
        middle = (with_key + without) / 2
        has_key = _after_correction(plan, scrambled(middle)) > 0
        with_key, without = (middle, without) if has_key else (with_key, middle)
    return _error_rate(scrambled(with_key))


def _study_plan(key_bits: int) -> Plan:
    return Plan(key_bits, (1.0,), (1.0,), 0.5)


def _error_rate(tallies: list[Tally]) -> float:
    everything = total(tallies)
    return everything.test_errors / everything.test_clicks if everything.test_clicks else 0.5


def _after_correction(plan: Plan, tallies: list[Tally]) -> float:
    leaked = TYPICAL_EFFICIENCY * plan.block_bits * binary_entropy(_error_rate(tallies))
    return secret_bits(plan, tallies, leaked)


@functools.lru_cache(maxsize=4096)
def _tune(link: Link, block_bits: int) -> Plan:
    def plan_at(knobs: Sequence[float]) -> Plan:
        signal, decoy_ratio, signal_share, decoy_of_rest, key_basis = knobs
        bias = link.key_basis_probability or key_basis
        if link.protocol == "bb84":
            return Plan(block_bits, (1.0,), (1.0,), bias)
        decoy_share = (1 - signal_share) * decoy_of_rest
        shares = (signal_share, decoy_share, 1 - signal_share - decoy_share)
        intensities = link.intensities or (signal, signal * decoy_ratio, 0.0)
        return Plan(block_bits, intensities, link.intensity_probabilities or shares, bias)

    def merit(knobs: Sequence[float]) -> float:
        plan = plan_at(knobs)
        pulses, tallies = expected_tallies(link, plan)
        bits = _after_correction(plan, tallies)
        # Where there is no key, a smaller deficit leads towards some.
        return bits / pulses * usual_pulses if bits > 0 else bits

    *_, large_start, small_start = zip(*_KNOBS.values(), strict=True)
    usual_pulses = expected_tallies(link, plan_at(large_start))[0]
    best = _climb(merit, max(large_start, small_start, key=merit))
    return _rounded(link, plan_at(best if merit(best) > 0 else large_start))


def _climb(merit: Callable[[Sequence[float]], float], start: Sequence[float]) -> list[float]:
    from scipy.optimize import minimize  # slow to import, and only a link's sender needs it

    def cost(knobs: Any) -> float:
        return -merit(knobs.tolist())

    # The merit's scale varies with the block, so only `xatol` ends the search.
    options: Any = {"xatol": 2e-3, "fatol": math.inf, "maxiter": 400}
    result = minimize(
        cost,
        start,
        method="Nelder-Mead",
        bounds=[knob[:2] for knob in _KNOBS.values()],
        options=options,
    )
    return [float(knob) for knob in result.x]


def _rounded(link: Link, plan: Plan) -> Plan:
    """Tuned values are shown to people, and three decimals cost no key to speak of."""
    shares = [round(share, 3) for share in plan.intensity_probabilities[:-1]]
    return Plan(
        plan.block_bits,
        link.intensities or tuple(round(mu, 3) for mu in plan.intensities),
        link.intensity_probabilities or (*shares, round(1.0 - sum(shares), 3)),
        link.key_basis_probability or round(plan.key_basis_probability, 3),
    )
