"""Chooses intensities, basis bias and block size from the link's model.

Only the settings are consulted, never a round's counts, so no message can steer the tuning. A link
that changes with time is first made steady, by `conditions.at`.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import msgspec

from qkdnet_core.physics.bisection import last_true
from qkdnet_core.physics.conditions import anonymous, at, with_device
from qkdnet_core.physics.expectation import expectation
from qkdnet_core.physics.nelder_mead import maximise
from qkdnet_core.physics.plan import Plan, Tally
from qkdnet_core.settings.model import MAX_BLOCK_BITS, RoundSettings

WORST_EFFICIENCY = 1.25
STUDY_QBER_LIMIT = 0.11


def tuned_plan(link: RoundSettings, seconds: float = 0.0) -> Plan:
    """The link's own block, with the most key per pulse over the settings that it leaves open."""
    if link.is_study:
        return _study_plan(link.block_bits)
    return _tune(anonymous(at(link, seconds, rounded=True)), link.block_bits)


def plan_for_exchange(link: RoundSettings, wanted_bits: int, seconds: float = 0.0) -> Plan | None:
    """About the smallest block that gives the bits even on a five-sigma bad day, if any does."""
    if link.is_study:
        return _study_plan(wanted_bits) if link.allows_block(wanted_bits) else None
    link = at(link, seconds, rounded=True)

    def suffices(block_bits: int) -> bool:
        return cautious_secret_bits(link, _tune(link, block_bits)) >= wanted_bits

    too_small, enough = wanted_bits, MAX_BLOCK_BITS[link.backend]
    if not suffices(enough):
        return None
    while enough > 1.15 * too_small:
        middle = round(math.sqrt(too_small * enough))
        too_small, enough = (too_small, middle) if suffices(middle) else (middle, enough)
    return _tune(link, enough)


def settings_with_plan(link: RoundSettings, plan: Plan | None) -> dict[str, Any]:
    """The link as JSON, with its id, and with the tuned values in place of those left open."""
    return {
        "id": link.id,
        **link.model_dump(mode="json"),
        **(tuned_values(link, plan) if plan else {}),
    }


def tuned_values(link: RoundSettings, plan: Plan) -> dict[str, Any]:
    values: dict[str, Any] = {"key_basis_probability": plan.key_basis_probability}
    if link.source.has_intensities:
        values["intensities"] = list(plan.intensities)
        values["intensity_probabilities"] = list(plan.intensity_probabilities)
    return values | ({"state_overlap": plan.overlap} if plan.overlap else {})


def expected_secret_bits(link: RoundSettings, plan: Plan, efficiency: float | None = None) -> float:
    efficiency = efficiency or link.reconciler.expected_efficiency
    return link.rules.secret_bits(plan, expectation(link, plan).after_correction(efficiency))


def cautious_secret_bits(link: RoundSettings, plan: Plan) -> float:
    """As if every count strayed five sigma in the direction that costs key."""
    expected = expectation(link, plan)
    qber = _stray(plan.block_bits * expected.qber, +5) / plan.block_bits
    worst = max(WORST_EFFICIENCY, 1.13 * link.reconciler.expected_efficiency)
    evidence = expected._replace(qber=qber).after_correction(worst)
    unlucky = _unlucky(link, expected.tallies, 5)
    return link.rules.secret_bits(
        plan, evidence._replace(tallies=unlucky, key_error_rate=expected.qber)
    )


def _stray(count: float, sigmas: float) -> float:
    """The second term covers small counts, whose tail is longer than a Gaussian's."""
    return max(0.0, count + sigmas * (math.sqrt(count) + 9 * abs(sigmas) / 25))


def _unlucky(link: RoundSettings, tallies: list[Tally], sigmas: float) -> list[Tally]:
    if link.source.has_intensities:
        return [
            Tally(_stray(key, shift), _stray(test, shift), _stray(errors, -shift))
            for (key, test, errors), shift in zip(tallies, (sigmas, -sigmas, sigmas), strict=True)
        ]
    return [
        Tally(
            key,
            _stray(test, sigmas if index == link.rules.costly_tally else -sigmas),
            # Towards a coin's toss, which in a Bell test can mean fewer differences.
            _stray(errors, sigmas if 2 * errors <= test else -sigmas),
        )
        for index, (key, test, errors) in enumerate(tallies)
    ]


@functools.lru_cache(maxsize=1024)
def highest_useful_qber(link: RoundSettings, plan: Plan) -> float | None:
    """The error rate at which the key's length reaches zero, as noise or Eve randomises bits."""
    if link.is_study or expected_secret_bits(link, plan) <= 0:
        return STUDY_QBER_LIMIT if link.is_study else None
    limit = last_true(
        lambda noise: expected_secret_bits(with_device(link, misalignment=noise), plan) > 0,
        link.device.misalignment,
        0.5,
    )
    return expectation(with_device(link, misalignment=limit), plan).qber


def _study_plan(key_bits: int) -> Plan:
    return Plan(key_bits, (1.0,), (1.0,), 0.5)


@functools.lru_cache(maxsize=4096)
def _tune(link: RoundSettings, block_bits: int) -> Plan:
    rules, efficiency = link.rules, link.reconciler.expected_efficiency
    if link.device.misalignment < link.source.least_misalignment:
        link = with_device(link, misalignment=link.source.least_misalignment)
    chosen = {
        "intensities": link.intensities,
        "intensity_probabilities": link.intensity_probabilities,
        "key_basis_probability": link.key_basis_probability,
        "overlap": link.state_overlap,
    }
    chosen = {name: value for name, value in chosen.items() if value}

    def plan_at(knobs: Sequence[float]) -> Plan:
        plan = rules.plan(block_bits, dict(zip(rules.knobs, knobs, strict=True)))
        return msgspec.structs.replace(plan, **chosen)

    def merit(knobs: Sequence[float], efficiency: float = efficiency) -> float:
        expected = expectation(link, plan := plan_at(knobs))
        if rules.costly_tally is not None:  # or the best plan would be on a cliff's edge
            expected = expected._replace(tallies=_unlucky(link, expected.tallies, 1))
        bits = rules.secret_bits(plan, expected.after_correction(efficiency))
        # Where there is no key, a smaller deficit leads towards some.
        return bits / expected.pulses * usual_pulses if bits > 0 else bits

    lowest, highest, large_start, small_start = zip(*rules.knobs.values(), strict=True)
    usual_pulses = expectation(link, plan_at(large_start)).pulses
    limits = list(zip(lowest, highest, strict=True))

    def best_from(start: Sequence[float]) -> Sequence[float]:
        # A simplex that meets a bound goes flat, and a fresh one frees it.
        return maximise(merit, maximise(merit, start, limits), limits)

    best = best_from(max(large_start, small_start, key=merit))
    if merit(best) <= 0:
        # The deficit may have led to the least disclosure, away from any key. With error
        # correction for free there is no such trap, and the best plan lies near the real one.
        free = functools.partial(merit, efficiency=0.0)
        if free(start := maximise(free, max(large_start, small_start, key=free), limits)) > 0:
            best = best_from(start)
    return msgspec.structs.replace(
        _rounded(plan_at(best if merit(best) > 0 else large_start)), **chosen
    )


def _rounded(plan: Plan) -> Plan:
    """Tuned values are shown to people, and three decimals cost no key to speak of."""
    shares = [round(share, 3) for share in plan.intensity_probabilities[:-1]]
    return Plan(
        plan.block_bits,
        tuple(round(mu, 3) for mu in plan.intensities),
        (*shares, round(1.0 - sum(shares), 3)),
        round(plan.key_basis_probability, 3),
        round(plan.overlap, 3),
    )
