"""The near end of a relay: its session with one destination, and a block's transfer."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from qkdnet_core.auth.methods import AuthenticationError, Authenticator
from qkdnet_core.wire import Malformed
from qkdnet_kms.pool import Pool
from qkdnet_node.directory import Directory
from qkdnet_node.mesh import end_to_end
from qkdnet_node.mesh.hops import SECONDS_A_HOP, Hops
from qkdnet_node.mesh.messages import ChallengeRequest, Deposit, Failure, Hello, Sealed
from qkdnet_node.mesh.topology import Topology
from qkdnet_node.sessions import Leader, SessionRefused

_SECONDS_FOR_THE_DESTINATION = 1.5


class Undelivered(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


@dataclass
class Origin:
    """Its methods raise `Undelivered`. Each call may take another path."""

    pool: Pool
    leader: Leader
    identity_key: bytes = field(repr=False)
    directory: Directory
    topology: Topology
    hops: Hops
    mixes: bool

    async def sync(self, path: tuple[str, ...]) -> tuple[int, ...]:
        """Settles the last transfer, whatever became of it. Returns what each link could carry."""
        with _as_undelivered():
            await self.leader.agree(route := _Route(self, path))
        return route.supplies

    async def transfer(self, path: tuple[str, ...], size: int, awaited: int = 0) -> tuple[int, ...]:
        """Only after `sync`, or a transfer that succeeded. Returns what each link could carry.

        The block can be issued once the destination has durably stored it.
        """
        block, nonce = map(self.pool.runtime.randomness, (size, 16))
        with _as_undelivered():
            session = await self.leader.session(route := _Route(self, path, block))
            tag = end_to_end.block_tag(session, nonce, block)
            deposit = Deposit(self.pool.place_all_here(size), nonce, tag, self.mixes)
            _, receipt = await self.leader.call(route, deposit)
            proof = end_to_end.check_receipt(session, deposit, receipt)
        key = end_to_end.key_to_store(session, deposit, block, proof)
        await self.pool.deposit(key, deposit.placement, as_sender=True, awaited=awaited)
        return route.supplies


@dataclass
class _Route:
    """The session's transport along one path. A `block` travels with the sealed message."""

    origin: Origin
    path: tuple[str, ...]
    block: bytes | None = field(default=None, repr=False)
    supplies: tuple[int, ...] = ()

    async def ask_for_challenge(self) -> tuple[Authenticator, bytes]:
        directory = self.origin.directory
        other = directory.member(self.path[-1])
        challenge = await self._send(ChallengeRequest(directory.own_certificate))
        return end_to_end.authenticator(self.origin.identity_key, other), challenge

    async def send_hello(self, hello: bytes) -> bytes:
        return await self._send(Hello(hello))

    async def send_sealed(self, request: bytes) -> bytes:
        self.origin.directory.member(self.path[-1])  # refuses one that has been revoked
        return await self._send(Sealed(request), self.block)

    async def _send(
        self, message: ChallengeRequest | Hello | Sealed, block: bytes | None = None
    ) -> bytes:
        path, origin = self.path, self.origin
        delays = sum(reach.delay_seconds for reach in origin.topology.along(path))
        seconds = _SECONDS_FOR_THE_DESTINATION + SECONDS_A_HOP * len(path) + delays
        outcome = await origin.hops.send(path, seconds, msgspec.msgpack.encode(message), block)
        if isinstance(outcome, Failure):
            raise (
                SessionRefused(outcome.reason)
                if outcome.kind == "session"
                else Undelivered(outcome)
            )
        self.supplies = outcome.supplies
        return outcome.message


@contextlib.contextmanager
def _as_undelivered() -> Iterator[None]:
    try:
        yield
    except (AuthenticationError, SessionRefused, Malformed) as error:
        raise Undelivered(Failure("refused", str(error))) from None
