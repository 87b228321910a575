"""What every delivery API does: find the pool of two SAEs, and issue or fetch from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from qkdnet_core.auth.trust import Revocations
from qkdnet_core.settings.model.demand import MAX_KEY_BITS, MIN_KEY_BITS
from qkdnet_kms import etsi014_formats as formats
from qkdnet_kms.errors import Backlog, Revoked, Shortage, UnknownSae
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.metrics import KEYS_SERVED
from qkdnet_kms.pairs import Pairs
from qkdnet_kms.quota import Quotas
from qkdnet_kms.sources import KeySource
from qkdnet_service.config import Homes
from qkdnet_service.errors import InvalidRequest
from qkdnet_service.runtime import Runtime
from qkdnet_service.tls.identity import DEMONSTRATION_PREFIX


class Members(Protocol):
    homes: Homes
    revocations: Revocations


@dataclass(frozen=True)
class Kme:
    """A node's key management entity. It tries the `sources` towards a node in their order."""

    node: str
    pairs: Pairs
    members: Members
    sources: Callable[[str], Sequence[KeySource]]
    quotas: Quotas
    runtime: Runtime

    def home_of(self, other_sae: str, own_sae: str) -> str:
        home = self.members.homes.saes.get(other_sae)
        # The dashboard's SAEs and the users' do not see each other.
        kinds = {sae.startswith(DEMONSTRATION_PREFIX) for sae in (own_sae, other_sae)}
        if home is None or len(kinds) > 1:
            raise UnknownSae(f"there is no SAE '{other_sae[:80]}' in this network")
        if other_sae == own_sae:
            raise InvalidRequest("the path must name the other SAE, not the caller")
        for role, name in (("sae", other_sae), ("node", home), ("node", self.node)):
            if self.members.revocations.bars(role, name):
                raise Revoked(f"'{name}' is revoked")
        return home

    def may_expose(self, node: str) -> bool:
        """Whether a third node could read a key that this one issues for an SAE of `node`."""
        return any(source.others_may_read for source in self.sources(node))

    def stock_bits(self, node: str) -> tuple[int, int]:
        """What one request can have now, and the most that there can be."""
        sources, most = self.sources(node), 0
        for source in sources:
            on_demand = source.bits_on_demand() if most < formats.DEFAULT_KEY_BITS else None
            most = max(most, source.stocked_bits() + (on_demand or 0))
        return most, sources[0].capacity_bits

    async def issue(self, master: str, slave: str, number: int, size: int) -> list[ServedKey]:
        home = self.home_of(slave, master)
        _check_amount(number, size)
        with self.quotas.spending(master, number * size, self.runtime.monotonic()):
            keys = await self._issue(home, master, slave, number, size // 8)
        KEYS_SERVED.labels(home, "enc_keys").inc(len(keys))
        return keys

    async def fetch(
        self, master: str, slave: str, key_ids: list[str], idempotency_key: str | None = None
    ) -> list[ServedKey]:
        home = self.home_of(master, slave)
        if len(set(map(str.lower, key_ids))) < len(key_ids):
            raise InvalidRequest("a key_ID is listed twice")
        neighbours = [sae for sae, node in self.members.homes.saes.items() if node == self.node]
        pair, request = self.pairs[home], (master, slave, key_ids, neighbours)
        if idempotency_key is None:
            keys = await pair.received.claim(*request)
        else:
            keys = await pair.receipts.claim(*request, idempotency_key)
        KEYS_SERVED.labels(home, "dec_keys").inc(len(keys))
        return keys

    async def _issue(
        self, home: str, master: str, slave: str, count: int, size: int
    ) -> list[ServedKey]:
        source, *others = self.sources(home)
        while True:
            try:
                return await source.issue(master, slave, count, size)
            except Shortage as shortage:
                if isinstance(shortage, Backlog) or not others:
                    raise
                others = [other for other in others if _may_serve(other, 8 * count * size)]
                if not others:
                    raise type(shortage)(f"{shortage}; there is no other route") from None
                source = others.pop(0)


def _may_serve(source: KeySource, bits: int) -> bool:
    return source.stocked_bits() >= bits or source.bits_on_demand() is not None


def _check_amount(number: int, size: int) -> None:
    if not 1 <= number <= formats.MAX_KEYS_PER_REQUEST:
        raise InvalidRequest(f"number shall be from 1 to {formats.MAX_KEYS_PER_REQUEST}")
    if size % 8:
        raise InvalidRequest("size shall be a multiple of 8")
    if not MIN_KEY_BITS <= size <= MAX_KEY_BITS:
        limits = f"{MIN_KEY_BITS} to {MAX_KEY_BITS}"
        raise InvalidRequest(f"size is in bits, and shall be from {limits}")
