"""Roughly what one round asks of the machine, so that `check` can warn of a heavy one.

The figures are those of `./run benchmark links`, for the two nodes and the channel together.
"""

from typing import NamedTuple

from qkdnet_core.physics.conditions import at, steady_seconds, transmittance
from qkdnet_core.physics.expectation import expectation
from qkdnet_core.physics.plan import total
from qkdnet_core.physics.setups import setup_of
from qkdnet_core.physics.tuning import tuned_plan
from qkdnet_core.reconciliation.gaussian import seconds_per_sample
from qkdnet_core.settings.model import Link

_SECONDS_A_CLICK, _SECONDS_AN_ANNOUNCEMENT, _SECONDS_A_SAMPLE = 5e-8, 1e-7, 7e-8
_BYTES_A_CLICK, _BYTES_AN_ANNOUNCEMENT, _BYTES_A_KEY_BIT, _BYTES_A_SAMPLE = 2, 8, 3, 5
_SECONDS_A_TRAIN = 1e-3
_LONG_SECONDS, _LONG_WORK_SECONDS, _MUCH_MEMORY, _CORES = 600, 60, 1e9, 2


class Cost(NamedTuple):
    light_seconds: float
    cpu_seconds: float
    memory_bytes: float


def round_cost(link: Link) -> Cost:
    """On the sampler. A link that changes quickly has many short trains, each with new tables."""
    light, work, memory = _steady_cost(at(link, 0))
    trains = light / steady_seconds(link)
    return Cost(light, work + trains * _SECONDS_A_TRAIN * (1 + 7 * link.has_station), memory)


def _steady_cost(link: Link) -> Cost:
    expected = expectation(link, plan := tuned_plan(link))
    light, (bits, tests, _) = expected.pulses / link.device.pulse_rate_hz, total(expected.tallies)
    if expected.fit:
        work = (bits + tests) * _SECONDS_A_SAMPLE + bits * seconds_per_sample(expected.fit.snr)
        return Cost(light, work, (bits + tests) * _BYTES_A_SAMPLE)
    setup, eta = setup_of(link), transmittance(link)
    clicks = expected.pulses * setup.gain(link, plan, eta)
    work, memory = clicks * _SECONDS_A_CLICK, clicks * _BYTES_A_CLICK
    if link.has_station:
        work = expected.pulses * setup.effort(link, plan, eta) * _SECONDS_AN_ANNOUNCEMENT
        memory = clicks * _BYTES_AN_ANNOUNCEMENT
    return Cost(light, work, memory + bits * _BYTES_A_KEY_BIT)


def warnings_about(link: Link) -> list[str]:
    if link.backend != "sampler":
        return []
    light, work, memory = round_cost(link)
    is_paced, said = link.pace == "realtime", []
    if is_paced and light > _LONG_SECONDS and not link.orbit:
        said.append(
            f"a round's light takes {_duration(light)}; `pace: max` needs about {_duration(work)}"
        )
    elif work > _LONG_WORK_SECONDS:
        said.append(f"a round takes about {_duration(work)} of processor time; lower block_bits")
    if is_paced and work > _CORES * light:
        said.append(f"real time would need about {work / light:.0f} cores; lower pulse_rate_hz")
    if memory > _MUCH_MEMORY:
        said.append(f"a round needs about {memory / 1e9:.1f} GB of memory; lower block_bits")
    return said


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
