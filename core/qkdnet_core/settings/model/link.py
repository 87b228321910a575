"""A link as the network file has it: one flat list of settings, made of three parts."""

from typing import Self, TypeVar, cast

from pydantic import model_validator

from qkdnet_core.settings.fields import FieldProblem, Settings
from qkdnet_core.settings.model.medium import Medium
from qkdnet_core.settings.model.pool_limits import PoolLimits
from qkdnet_core.settings.model.round_settings import RoundSettings

Part = TypeVar("Part", bound=Settings)

# In blocks of the usual size, a slower device would take minutes over its first key.
_SLOW_DEVICE_BPS, _SLOW_DEVICES_BLOCK_BITS = 20_000, 100_000


class Link(PoolLimits, Medium, RoundSettings):
    """A fibre between two nodes. The first sends and the second measures."""

    def part(self, kind: type[Part]) -> Part:
        """A copy that has only that part's settings."""
        values = {name: getattr(self, name) for name in kind.model_fields}
        return cast("Part", kind.model_construct(**values))

    def as_nodes_see_it(self) -> "Link":
        """Without what only the channel knows. The nodes themselves act out classical faults."""
        hidden = {"eve", "qubits_per_circuit"} | ({"fault"} if self.fault == "fibre-cut" else set())
        chosen = self.model_dump(mode="json", exclude_unset=True, exclude=hidden)
        return Link.model_validate(chosen)

    @model_validator(mode="after")
    def _fit_to_rating(self) -> Self:
        """The rating becomes plain settings, so a fault that is set later is not fitted away."""
        if not (rating := self.device.rated):
            return self
        from qkdnet_core.physics.rating import fitted_pulse_rate  # it imports these settings

        if self.is_study:
            raise FieldProblem(["device", "rated"], "needs a key rate, and a study has none")
        if rating.key_rate_bps < _SLOW_DEVICE_BPS and "block_bits" not in self.model_fields_set:
            vars(self)["block_bits"] = min(self.block_bits, _SLOW_DEVICES_BLOCK_BITS)
            self.model_fields_set.add("block_bits")
        try:
            fitted = {"pulse_rate_hz": fitted_pulse_rate(self.part(RoundSettings), rating)}
        except ValueError as error:
            raise FieldProblem(["device", "rated"], str(error)) from None
        vars(self)["device"] = self.device.model_copy(update=fitted | {"rated": None})
        return self
