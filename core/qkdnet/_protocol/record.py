"""What a round measured. It holds counts and times, never key."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, Field

from qkdnet._physics.finite_key import EPSILON_CORRECT, EPSILON_SECRET

Outcome = Literal["key", "no-key", "aborted"]
STAGES = (
    *("transmit", "sift", "estimate", "reconcile"),
    *("verify", "amplify", "authenticate", "deposit"),
)


class IntensityRecord(BaseModel):
    mu: float
    probability: float
    key_clicks: int = 0
    test_clicks: int = 0
    test_errors: int = 0


class RoundRecord(BaseModel):
    """docs/manager.md describes each field."""

    version: int = 1
    link: str
    round_id: str
    finished_at: float | None = None
    backend: str
    protocol: str
    auth: str
    auth_schedule: str
    outcome: Outcome = "aborted"
    reason: str | None = None
    pulses: int = 0
    detections: int = 0
    sifted_bits: int = 0
    qber: float | None = None
    test_qber: float | None = None
    leaked_bits: int = 0
    secret_bits: int = 0
    stored_bits: int = 0
    key_basis_probability: float
    epsilon_secret: float = EPSILON_SECRET
    epsilon_correct: float = EPSILON_CORRECT
    intensities: list[IntensityRecord]
    round_trips: int = 0
    classical_bytes: int = 0
    signatures: int = 0
    modelled_seconds: float = 0.0
    wall_seconds: float = 0.0
    stage_seconds: dict[str, float] = Field(default_factory=dict)


class Stopwatch:
    """Divides the time since its start among the stages."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._since = clock()
        self.stage = STAGES[0]
        self.seconds = dict.fromkeys(STAGES, 0.0)

    def enter(self, stage: str) -> None:
        now = self._clock()
        self.seconds[self.stage] += now - self._since
        self.stage, self._since = stage, now

    def count_as_authentication(self, seconds: float) -> None:
        """Moves time that has just passed out of the current stage."""
        self.enter(self.stage)
        seconds = min(max(0.0, seconds), self.seconds[self.stage])
        self.seconds[self.stage] -= seconds
        self.seconds["authenticate"] += seconds
