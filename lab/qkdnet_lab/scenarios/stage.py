"""What a scenario needs of the network that it plays on, live or virtual."""

from collections.abc import Collection, Sequence
from typing import Protocol

from qkdnet_client import Key
from qkdnet_core.errors import LocalError
from qkdnet_core.settings.model import Link
from qkdnet_lab.scenarios.results import LinkSample
from qkdnet_service.faults import Fault

Paths = dict[tuple[str, str], list[str]]  # of the relays in use, by source and destination


class StageFailed(LocalError):
    code = "stage-failed"


class KeyCalls(Protocol):
    """One SAE's calls to its node. They raise the key client's errors."""

    async def get_keys(self, slave: str, /, *, number: int, size: int) -> list[Key]: ...

    async def fetch_keys(self, master: str, key_ids: Sequence[str], /) -> list[Key]: ...


class Stage(Protocol):
    """Its time is that of the event loop. Its methods raise `StageFailed`."""

    seed: int | None  # of a virtual one

    async def calls_of(self, sae: str) -> KeyCalls: ...

    async def begin(self, with_full_pools: bool) -> None: ...

    async def set_link(self, link: Link, settings: Collection[str]) -> None:
        """Only these `settings` can differ from those that it has."""

    async def kill(self, node: str, seconds: float) -> None: ...

    async def add_fault(self, node: str, fault: Fault) -> str:
        """Returns its ID."""

    async def clear_fault(self, node: str, fault_id: str) -> None: ...

    async def look(self) -> tuple[dict[str, LinkSample], Paths]: ...
