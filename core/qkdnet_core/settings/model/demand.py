"""The key that a pair of applications needs."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from qkdnet_core.settings.fields import Amount, EntityId, FieldProblem, Settings, Whole

MIN_KEY_BITS, MAX_KEY_BITS = 64, 65_536

KeyBits = Annotated[
    Whole, Field(ge=MIN_KEY_BITS, le=MAX_KEY_BITS, multiple_of=8, description="Each key's size.")
]
Period = Annotated[Amount, Field(ge=0.001, le=365 * 86_400)]


class Demand(Settings):
    """Key for two SAEs: one key every so often, or so many bits a second."""

    master: EntityId = Field(description="The SAE that draws each key.")
    slave: EntityId = Field(description="The SAE that fetches it.")
    every_s: Period | None = Field(default=None, description="The time from one key to the next.")
    key_bits: KeyBits = 256
    bits_per_second: Annotated[Amount, Field(ge=1e-6, le=1e10)] | None = Field(
        default=None, description="The key that it needs, in place of every_s."
    )

    @property
    def rate_bps(self) -> float:
        return self.key_bits / self.every_s if self.every_s else self.bits_per_second or 0.0

    @model_validator(mode="after")
    def _has_one_rate(self) -> Self:
        if bool(self.every_s) == bool(self.bits_per_second):
            raise FieldProblem([], "needs exactly one of `every_s` and `bits_per_second`")
        return self
