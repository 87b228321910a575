"""What a node has for one of its links, whichever end it is."""

import dataclasses
import math
from dataclasses import dataclass

from qkdnet_core.auth.catalog import WEGMAN_CARTER
from qkdnet_core.auth.credentials import Credentials
from qkdnet_core.auth.methods import AuthenticationError, Authenticator
from qkdnet_core.auth.trust import digest_of
from qkdnet_core.auth.wegman_carter import WegmanCarter
from qkdnet_core.rounds.context import RoundContext
from qkdnet_core.settings.model import Link, RoundSettings
from qkdnet_kms.pool import Pool
from qkdnet_kms.reserve import Pads, Reserve
from qkdnet_kms.sync import PoolSync
from qkdnet_node.directory import Directory
from qkdnet_node.links.messages import Introduction
from qkdnet_service.runtime import Client, Runtime


@dataclass
class RoundKeys:
    """One round's authenticator, and the pads behind it if its method spends link key."""

    authenticator: Authenticator
    reserve: Reserve
    pads: Pads | None = None
    _recorded_bytes: int = 0

    async def record_spending(self) -> None:
        """Call this before sending each frame, so that no crash can lead to a pad's reuse."""
        spent = self.authenticator.spent_bytes
        if self.pads is not None and spent != self._recorded_bytes:
            await self.reserve.spend(self.pads, spent)
            self._recorded_bytes = spent

    def reserve_left(self) -> int:
        """Bytes, once the round's last two tags are made."""
        if self.pads and isinstance(self.authenticator, WegmanCarter):
            return len(self.pads.data) - self.authenticator.bytes_to_finish
        return self.reserve.level


@dataclass
class LinkEnd:
    link: Link
    pool: Pool
    peer: str
    credentials: Credentials
    public_keys: dict[str, bytes]
    directory: Directory
    channel: Client
    runtime: Runtime
    train_seconds: float
    _met: bytes = b""

    @property
    def pool_sync(self) -> PoolSync:
        return PoolSync(self.pool, self.credentials.pre_shared_key)

    def introduction(self) -> Introduction:
        return Introduction(self.directory.own_certificate, self.public_keys)

    def meet(self, introduction: Introduction) -> None:
        """Takes the peer's public keys, if the root has certified them."""
        member, keys = self.directory.admit(introduction.certificate), introduction.public_keys
        if (member.name, member.public_keys_digest) != (self.peer, digest_of(keys)):
            raise AuthenticationError(f"these are not the certified keys of '{self.peer}'")
        self.credentials = dataclasses.replace(self.credentials, peer_public_keys=keys)
        self._met = member.public_keys_digest

    def check_peer(self) -> None:
        """A session ends when its peer is revoked, or has new keys."""
        if self.directory.member(self.peer).public_keys_digest != self._met:
            raise AuthenticationError(f"'{self.peer}' has new keys")

    def authenticator(self, method: str) -> Authenticator:
        return self.credentials.authenticator(method, self.runtime.randomness)

    def round_context(
        self, round_id: str, keys: RoundKeys, link_seconds: float = 0.0, short_trains: bool = False
    ) -> RoundContext:
        runtime = self.runtime
        return RoundContext(
            self.link.part(RoundSettings),
            round_id,
            keys.authenticator,
            runtime.randomness,
            runtime.monotonic,
            runtime.cpu_time,
            link_seconds,
            self.train_seconds if short_trains else math.inf,
            runtime.hash_seeds,
        )

    async def round_keys(self, method: str, reserve_start: int | None = None) -> RoundKeys:
        """Only the receiver is told a `reserve_start`."""
        reserve = self.pool.reserve
        if method != WEGMAN_CARTER:
            return RoundKeys(self.authenticator(method), reserve)
        pads = await reserve.read(reserve_start, self.link.auth_reserve_bits // 8)
        return RoundKeys(WegmanCarter(pads.data, is_sender=reserve_start is None), reserve, pads)
