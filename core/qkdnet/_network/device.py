"""A link's hardware and its eavesdropper, as the network file describes them."""

import itertools
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from qkdnet._network.fields import AnyCase, FieldProblem, Real, Settings


class Preset(NamedTuple):
    pulse_rate_hz: float = 5e7
    attenuation_db_per_km: float = 0.2
    receiver_efficiency: float = 0.2
    misalignment: float = 0.01
    dark_count_probability: float = 5e-7
    afterpulse_probability: float = 0.0
    # These are not the device's settings, but were published with it.
    intensities: tuple[float, float, float] | None = None
    intensity_probabilities: tuple[float, float, float] | None = None
    reconciliation_efficiency: float | None = None


PRESETS = {
    "metro": Preset(),
    "ideal": Preset(receiver_efficiency=1.0, misalignment=0.0, dark_count_probability=0.0),
    # Gobby, Yuan and Shields 2004, as fitted by Ma et al. 2005. Two detectors share Y0 = 1.7e-6.
    "gys": Preset(2e6, 0.21, 0.045, 0.033, 8.5e-7, reconciliation_efficiency=1.22),
    # Lim, Curty, Walenta, Xu and Zbinden 2014, whose rates are per pulse.
    "lim": Preset(5e7, 0.2, 0.1, 0.005, 6e-7, 0.04, reconciliation_efficiency=1.16),
    # García-Cid et al. 2025, section 4, which gives the decoy settings and no more.
    "garcia-cid": Preset(intensities=(0.45, 0.225, 0.0), intensity_probabilities=(0.2, 0.6, 0.2)),
}

Decibels = Annotated[Real, Field(ge=0, le=200)]


def _from_preset(field: str) -> Callable[[dict[str, Any]], float]:
    return lambda earlier: getattr(PRESETS[earlier["preset"]], field)


class Drift(Settings):
    """Each rises smoothly from nothing to this much more, and falls back, once in a period."""

    period_s: Real = Field(default=600.0, ge=1, le=1e7)
    misalignment: Real = Field(default=0.0, ge=0, le=0.5)
    loss_db: Decibels = 0.0


class Device(Settings):
    preset: Annotated[Literal["metro", "ideal", "gys", "lim", "garcia-cid"], AnyCase] = "metro"
    pulse_rate_hz: Real = Field(default_factory=_from_preset("pulse_rate_hz"), ge=1, le=1e11)
    attenuation_db_per_km: Real = Field(
        default_factory=_from_preset("attenuation_db_per_km"), ge=0, le=100
    )
    receiver_efficiency: Real = Field(
        default_factory=_from_preset("receiver_efficiency"), gt=0, le=1
    )
    misalignment: Real = Field(default_factory=_from_preset("misalignment"), ge=0, le=0.5)
    dark_count_probability: Real = Field(
        default_factory=_from_preset("dark_count_probability"), ge=0, le=0.1
    )
    dead_time_ns: Real = Field(default=0.0, ge=0, le=1e6)
    afterpulse_probability: Real = Field(
        default_factory=_from_preset("afterpulse_probability"), ge=0, le=0.5
    )
    extra_loss_db: Decibels = 0.0
    drift: Drift | None = None
    loss_table: (
        Annotated[
            tuple[tuple[Annotated[Real, Field(ge=0, le=1e7)], Decibels], ...],
            Field(min_length=2, max_length=2000),
        ]
        | None
    ) = None

    @model_validator(mode="after")
    def _times_rise(self) -> Self:
        times = [seconds for seconds, _ in self.loss_table or ()]
        if times and (times[0] != 0 or times[-1] < 1):
            raise FieldProblem(["loss_table"], "has rows of [seconds, dB], from 0 s to 1 s or more")
        for row, (before, after) in enumerate(itertools.pairwise(times), start=1):
            if after <= before:
                raise FieldProblem(["loss_table", row], f"must come later than {before:g} s")
        return self


ON_PHOTON_NUMBER = ("photon-number-splitting", "beam-splitting")
AttackName = Literal[
    "intercept-resend", "breidbart", "cloner", "photon-number-splitting", "beam-splitting"
]


class Eve(Settings):
    attack: Annotated[AttackName, AnyCase] = "intercept-resend"
    fraction: Real = Field(default=1.0, ge=0, le=1)
    angle_deg: Real = Field(default=45.0, ge=0, le=90)  # the cloner's
