"""An order to a node to answer its applications wrongly. docs/injecting-faults.md has each."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from qkdnet_core.settings.fields import (
    EntityId,
    FieldProblem,
    Settings,
    Whole,
    field_name,
    suggest,
)
from qkdnet_core.settings.model.kme import DelayMs

KeyCall = Literal["status", "enc_keys", "dec_keys"]
Misbehaviour = Literal["hang", "reset", "lost-reply", "malformed", "wrong-key", "empty-pool"]
_CANNOT_SHOW = {("wrong-key", "status"), ("empty-pool", "dec_keys")}


def _call(given: object) -> object:
    return field_name(given) if isinstance(given, str) else given


def _answer(given: Any) -> Any:
    word = field_name(given)[:40].replace("_", "-")
    if word in get_args(Misbehaviour):
        return word
    if word.isascii() and word.isdecimal() and 400 <= int(word) <= 599:
        return int(word)
    remedy = suggest(word, get_args(Misbehaviour))
    raise ValueError(f"{word!r} is neither a status from 400 to 599 nor a fault; {remedy}")


Answer = Annotated[Annotated[int, Field(ge=400, le=599)] | Misbehaviour, BeforeValidator(_answer)]


class Fault(Settings):
    """With neither `answer` nor `delay_ms`, the answer is 503."""

    call: Annotated[KeyCall, BeforeValidator(_call)] | None = Field(
        default=None, description="The call that meets it. Default: any."
    )
    sae: EntityId | None = Field(
        default=None, description="Whose calls meet it. Default: anyone's."
    )
    answer: Answer | None = Field(default=None, description="A status, or another fault.")
    delay_ms: DelayMs = Field(default=0.0, description="How long the call waits first.")
    times: Whole | None = Field(
        default=None, ge=1, le=10**9, description="How many calls. Default: until it is cleared."
    )

    @property
    def outcome(self) -> int | Misbehaviour | Literal["delay"]:
        return self.answer or ("delay" if self.delay_ms else 503)

    def meets(self, call: KeyCall, sae: str) -> bool:
        is_named = self.call in (None, call) and self.sae in (None, sae)
        return is_named and (self.answer, call) not in _CANNOT_SHOW

    @model_validator(mode="after")
    def _can_show(self) -> Self:
        if (self.answer, self.call) in _CANNOT_SHOW:
            raise FieldProblem(["answer"], f"{self.answer} cannot show in {self.call}; change one")
        return self

    def __str__(self) -> str:
        parts = [
            "" if self.outcome == "delay" else str(self.outcome),
            f"a delay of {self.delay_ms:g} ms" if self.delay_ms else "",
        ]
        scope = f" on {self.call}" * bool(self.call) + f" for {self.sae}" * bool(self.sae)
        return " after ".join(filter(None, parts)) + scope + f", {self.times}×" * bool(self.times)


class StandingFault(BaseModel):
    id: str
    fault: Fault
    injected: int = 0
