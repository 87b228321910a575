"""What every delivery API does: find the pool of two SAEs, and issue or fetch from it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from qkdnet_core.auth.trust import Revocations
from qkdnet_core.errors import CodedError
from qkdnet_core.settings.model.demand import MAX_KEY_BITS, MIN_KEY_BITS
from qkdnet_kms import etsi014_formats as formats
from qkdnet_kms.errors import Backlog, Revoked, Shortage, UnknownSae
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.metrics import DRAW_SECONDS, FETCH_SECONDS, KEYS_SERVED
from qkdnet_kms.pairs import Pairs
from qkdnet_kms.quota import Quotas
from qkdnet_kms.sources import KeySource
from qkdnet_service.config import Homes
from qkdnet_service.control import SaeCounts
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
    counts: defaultdict[str, SaeCounts] = field(default_factory=lambda: defaultdict(SaeCounts))

    def home_of(self, other_sae: str, own_sae: str, *, may_have_left: bool = False) -> str:
        homes = self.members.homes
        home = homes.saes.get(other_sae, homes.departed.get(other_sae) if may_have_left else None)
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
        counts, asked_at = self.counts[master], self.runtime.monotonic()
        try:
            home = self.home_of(slave, master)
            _check_amount(number, size)
            with self.quotas.spending(master, number * size, asked_at):
                keys = await self._issue(home, master, slave, number, size // 8)
        except CodedError:
            counts.draws_refused += 1
            raise
        finally:
            DRAW_SECONDS.observe(self.runtime.monotonic() - asked_at)
        counts.keys_issued += len(keys)
        KEYS_SERVED.labels(home, "enc_keys").inc(len(keys))
        return keys

    async def fetch(
        self, master: str, slave: str, key_ids: list[str], idempotency_key: str | None = None
    ) -> list[ServedKey]:
        counts, asked_at = self.counts[slave], self.runtime.monotonic()
        try:
            home = self.home_of(master, slave, may_have_left=True)
            keys = await self._claim(home, master, slave, key_ids, idempotency_key)
        except CodedError:
            counts.fetches_refused += 1
            raise
        finally:
            FETCH_SECONDS.observe(self.runtime.monotonic() - asked_at)
        counts.keys_fetched += len(keys)
        KEYS_SERVED.labels(home, "dec_keys").inc(len(keys))
        return keys

    async def _claim(
        self, home: str, master: str, slave: str, key_ids: list[str], idempotency_key: str | None
    ) -> list[ServedKey]:
        if len(set(map(str.lower, key_ids))) < len(key_ids):
            raise InvalidRequest("a key_ID is listed twice")
        neighbours = [sae for sae, node in self.members.homes.saes.items() if node == self.node]
        pair, request = self.pairs[home], (master, slave, key_ids, neighbours)
        if idempotency_key is None:
            return await pair.received.claim(*request)
        return await pair.receipts.claim(*request, idempotency_key)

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
