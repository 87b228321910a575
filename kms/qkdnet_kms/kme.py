"""What every delivery API does: find the pool of two SAEs, and issue or fetch from it."""

import asyncio
import functools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from qkdnet_core.auth.trust import Revocations
from qkdnet_core.errors import CodedError
from qkdnet_core.settings.fields import DEMONSTRATION_PREFIX
from qkdnet_core.settings.model.foreign import can_cross_gateways
from qkdnet_core.settings.model.kme import DEFAULT_KEY_BITS, KmeSettings
from qkdnet_kms.errors import Backlog, NoRoute, Revoked, Shortage, TooLarge, UnknownSae
from qkdnet_kms.faults import Faults
from qkdnet_kms.issuing import Hold
from qkdnet_kms.key_id import ServedKey
from qkdnet_kms.metrics import DRAW_SECONDS, FETCH_SECONDS, keys_served
from qkdnet_kms.pairs import Pairs
from qkdnet_kms.parcels import MOST_ADDITIONAL_SLAVES, MOST_PARCEL_BYTES, Extensions, Parcel
from qkdnet_kms.pool import Pool
from qkdnet_kms.quota import Quotas
from qkdnet_kms.sources import KeySource
from qkdnet_service.config import Homes
from qkdnet_service.control import SaeCounts
from qkdnet_service.errors import InvalidRequest
from qkdnet_service.faults import KeyCall
from qkdnet_service.runtime import Runtime

T = TypeVar("T")

_UNLIMITED = KmeSettings()


async def _no_courier(_: Parcel) -> None:
    raise NoRoute("this KME cannot send keys on")


class Members(Protocol):
    homes: Homes
    revocations: Revocations


@dataclass
class Kme:
    """A node's key management entity. It tries the `sources` towards a node in their order."""

    node: str
    pairs: Pairs
    members: Members
    sources: Callable[[str], Sequence[KeySource]]
    quotas: Quotas
    runtime: Runtime
    counts: defaultdict[str, SaeCounts] = field(default_factory=lambda: defaultdict(SaeCounts))
    settings: KmeSettings = _UNLIMITED
    ids: Mapping[str, str] = field(default_factory=dict)  # of the nodes that have one of their own
    send: Callable[[Parcel], Awaitable[None]] = _no_courier  # to every slave's node, or to none

    def __post_init__(self) -> None:
        self.faults = Faults(self.runtime.randomness)
        self._listed: tuple[Homes | None, list[str]] = None, []

    def id_of(self, node: str) -> str:
        return self.ids.get(node, node)

    def settings_for(self, sae: str) -> KmeSettings:
        """The dashboard and the experiments measure the link, and not a vendor's limits."""
        return _UNLIMITED if sae.startswith(DEMONSTRATION_PREFIX) else self.settings

    async def answer_status(self, sae: str) -> bool:
        """Takes as long as this KME does, and says whether its pools are to look empty."""
        if delay_ms := self.settings_for(sae).delay_ms:
            await asyncio.sleep(delay_ms / 1000)
        return await self.faults.meet_status(sae)

    def home_of(self, other_sae: str, own_sae: str, *, may_have_left: bool = False) -> str:
        """For an SAE of another network, the node that has its gateway."""
        homes = self.members.homes
        home = homes.node_of(other_sae) or (
            homes.departed.get(other_sae) if may_have_left else None
        )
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
            on_demand = source.bits_on_demand() if most < DEFAULT_KEY_BITS else None
            most = max(most, source.stocked_bits() + (on_demand or 0))
        return most, sources[0].capacity_bits

    async def issue(
        self,
        master: str,
        slave: str,
        number: int,
        size: int | None,
        more_slaves: Sequence[str] = (),
        extensions: Extensions | None = None,
    ) -> list[ServedKey]:
        """`extensions` are for gateways to pass on."""
        counts, asked_at = self.counts[master], self.runtime.monotonic()
        draw = functools.partial(self._draw, master, slave, number, size, more_slaves, extensions)
        try:
            return await self._answer("enc_keys", master, draw)
        except CodedError:
            counts.draws_refused += 1
            raise
        finally:
            DRAW_SECONDS.observe(self.runtime.monotonic() - asked_at)

    async def hold(self, node: str, size: int) -> tuple[Pool, Hold]:
        """Sets `size` bytes aside, in a pool that this node shares with `node`."""
        return await self._from_a_source(node, 8 * size, lambda source: source.hold(size))

    async def fetch(
        self, master: str, slave: str, key_ids: list[str], idempotency_key: str | None = None
    ) -> list[ServedKey]:
        counts, asked_at = self.counts[slave], self.runtime.monotonic()
        fetch = functools.partial(self._fetch, master, slave, key_ids, idempotency_key)
        try:
            return await self._answer("dec_keys", slave, fetch)
        except CodedError:
            counts.fetches_refused += 1
            raise
        finally:
            FETCH_SECONDS.observe(self.runtime.monotonic() - asked_at)

    async def _answer(
        self, call: KeyCall, sae: str, carry_out: Callable[[], Awaitable[list[ServedKey]]]
    ) -> list[ServedKey]:
        if delay_ms := self.settings_for(sae).delay_ms:
            await asyncio.sleep(delay_ms / 1000)
        return await (
            self.faults.meet(call, sae, carry_out) if self.faults.standing else carry_out()
        )

    async def _draw(
        self,
        master: str,
        slave: str,
        number: int,
        size: int | None,
        more_slaves: Sequence[str],
        extensions: Extensions | None,
    ) -> list[ServedKey]:
        home, settings = self.home_of(slave, master), self.settings_for(master)
        usual = settings.usual_key_size
        size = usual if size is None else size
        _check_amount(settings, number, size)
        with self.quotas.spending(master, number * size, self.runtime.monotonic(), usual):
            if more_slaves or slave in self.members.homes.foreign:
                slaves = (slave, *more_slaves)
                keys = await self._issue_by_parcel(master, slaves, number, size // 8, extensions)
            else:
                keys = await self._from_a_source(
                    home, number * size, lambda each: each.issue(master, slave, number, size // 8)
                )
        self.counts[master].keys_issued += len(keys)
        keys_served(home, "enc_keys").inc(len(keys))
        return keys

    async def _fetch(
        self, master: str, slave: str, key_ids: list[str], idempotency_key: str | None
    ) -> list[ServedKey]:
        home = self.home_of(master, slave, may_have_left=True)
        if len(key_ids) > (most := self.settings_for(slave).max_key_per_request):
            raise InvalidRequest(f"key_IDs has {len(key_ids)} entries, and the most is {most}")
        keys = await self._claim(home, master, slave, key_ids, idempotency_key)
        self.counts[slave].keys_fetched += len(keys)
        keys_served(home, "dec_keys").inc(len(keys))
        return keys

    async def _claim(
        self, home: str, master: str, slave: str, key_ids: list[str], idempotency_key: str | None
    ) -> list[ServedKey]:
        if len(set(map(str.lower, key_ids))) < len(key_ids):
            raise InvalidRequest("a key_ID is listed twice")
        pair, request = self.pairs[home], (master, slave, key_ids, self._own_saes())
        if idempotency_key is None:
            return await pair.claim(*request)
        return await pair.receipts.claim(*request, idempotency_key)

    def _own_saes(self) -> list[str]:
        if (homes := self.members.homes) is not self._listed[0]:
            self._listed = homes, [sae for sae, node in homes.saes.items() if node == self.node]
        return self._listed[1]

    async def _issue_by_parcel(
        self,
        master: str,
        slaves: tuple[str, ...],
        count: int,
        size: int,
        extensions: Extensions | None,
    ) -> list[ServedKey]:
        self._check_slaves(master, slaves)
        if count * size > MOST_PARCEL_BYTES:
            limit = f"{8 * MOST_PARCEL_BYTES} bits"
            raise TooLarge(f"by multicast or a gateway, a request may have {limit}; ask for fewer")
        parcel = Parcel.fresh(master, slaves, count, size, self.runtime.randomness)
        parcel.extensions = extensions or {}
        await self.send(parcel)
        return list(map(ServedKey, parcel.ids, parcel.values))

    def _check_slaves(self, master: str, slaves: tuple[str, ...]) -> None:
        if len(slaves) - 1 > (most := MOST_ADDITIONAL_SLAVES):
            raise InvalidRequest(f"additional_slave_SAE_IDs may have at most {most} entries")
        if len({master, *slaves}) <= len(slaves):
            raise InvalidRequest("additional_slave_SAE_IDs names the master, or a slave twice")
        for slave in slaves:
            self.home_of(slave, master)
        if self.members.homes.foreign.keys() & {*slaves} and not can_cross_gateways(master):
            raise InvalidRequest(
                f"the ID '{master}' cannot cross a gateway: ETSI GS QKD 020 allows only the "
                "characters of a URI"
            )

    async def _from_a_source(
        self, home: str, bits: int, take: Callable[[KeySource], Awaitable[T]]
    ) -> T:
        source, *others = self.sources(home)
        while True:
            try:
                return await take(source)
            except Shortage as shortage:
                if isinstance(shortage, Backlog) or not others:
                    raise
                others = [other for other in others if _may_serve(other, bits)]
                if not others:
                    raise type(shortage)(f"{shortage}; there is no other route") from None
                source = others.pop(0)


def _may_serve(source: KeySource, bits: int) -> bool:
    return source.stocked_bits() >= bits or source.bits_on_demand() is not None


def _check_amount(settings: KmeSettings, number: int, size: int) -> None:
    most = settings.max_key_per_request
    if not 1 <= number <= most:
        raise InvalidRequest(f"number shall be {'from 1 to ' * (most > 1)}{most}")
    if size % 8:
        raise InvalidRequest("size shall be a multiple of 8")
    if not settings.issues(size):
        raise InvalidRequest(f"size is in bits, and shall be {settings.sizes}")
