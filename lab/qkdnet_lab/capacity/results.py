"""A plan, as `qkdnet plan --json` prints it. docs/demand.md explains each field."""

from typing import Any, Literal

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer


class LinkUse(BaseModel):
    id: str
    between: tuple[str, str]
    key_rate_bps: float
    used_bps: float
    reason: str | None
    left_out: list[str]

    @property
    def share_used(self) -> float:
        return self.used_bps / self.key_rate_bps if self.key_rate_bps else 0.0


class Route(BaseModel):
    nodes: list[str]
    links: list[str]
    bps: float


class DemandMet(BaseModel):
    master: str
    slave: str
    asked_bps: float
    served_bps: float
    routes: list[Route]
    reason: str | None  # why none of it is served

    @property
    def is_met(self) -> bool:
        return self.served_bps >= self.asked_bps


class Failure(BaseModel):
    """Of a `link` or a `node`. `unmet` and `lost` are places in the list of demands."""

    link: str | None = None
    node: str | None = None
    headroom: float | None
    lasts_s: float | None
    served_bps: float
    unmet: list[int]
    lost: list[int]

    @property
    def title(self) -> str:
        return f"link {self.link}" if self.link else f"node {self.node}"

    @model_serializer(mode="wrap")
    def _names_one_part(self, usual: SerializerFunctionWrapHandler) -> Any:
        return {k: v for k, v in usual(self).items() if k != ("node" if self.link else "link")}


class NetworkPlan(BaseModel):
    """Where a figure has no limit, it is None."""

    version: Literal[1] = 1
    headroom: float | None
    lasts_s: float | None
    asked_bps: float
    served_bps: float
    bottlenecks: list[str]
    limiting_quotas: list[str]
    links: list[LinkUse]
    demands: list[DemandMet]
    failures: list[Failure]

    def worst_failures(self) -> list[Failure]:
        def gravity(failure: Failure) -> tuple[float, float]:
            is_moot = len(failure.lost) == len(self.demands)
            headroom, lasts_s = None if is_moot else failure.headroom, failure.lasts_s
            return 1e300 if headroom is None else headroom, 1e300 if lasts_s is None else lasts_s

        return sorted(self.failures, key=gravity)
