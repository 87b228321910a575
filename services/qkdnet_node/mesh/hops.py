"""Carries a message along a path, and with it a block of key under each link's one-time pads.

A relay holds nothing but in memory, so its death can waste pads and do no other harm.
"""

import itertools
from collections.abc import Awaitable, Callable, Mapping

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.poly1305 import Poly1305

from qkdnet_core.wire import decode
from qkdnet_kernel import xor
from qkdnet_kms.errors import Declined
from qkdnet_kms.key_id import MOST_KEY_BYTES
from qkdnet_kms.stores import StoreUnavailable
from qkdnet_node.mesh.messages import (
    MOST_BLOCK_BYTES,
    TAG_KEY_BYTES,
    Delivered,
    Envelope,
    Failure,
    PaddedBlock,
)
from qkdnet_node.mesh.neighbour import Neighbour
from qkdnet_node.mesh.topology import Hop, Path
from qkdnet_service.errors import CallFailed, InvalidRequest

# Each hop waits this much less than the last, so the one beside a silent node is the one to report.
SECONDS_A_HOP = 0.25

_OUTCOME = Delivered | Failure

Deliver = Callable[[str, bytes, bytes | None], Awaitable[Delivered | Failure]]


class Hops:
    def __init__(self, name: str, neighbours: Mapping[str, Neighbour], deliver: Deliver) -> None:
        self._name, self._neighbours, self._deliver = name, neighbours, deliver

    async def send(
        self, path: tuple[str, ...], seconds: float, message: bytes, block: bytes | None
    ) -> Delivered | Failure:
        """From this node's place in the path onward."""
        if path[-1] == self._name:
            return await self._deliver(path[0], message, block)
        hop = (self._name, path[path.index(self._name) + 1])
        if not (neighbour := self._neighbours.get(hop[1])):
            return Failure("down", "there is no such link", hop)
        try:
            seconds -= neighbour.delay_seconds
            if block:
                outcome = await _pass_block(neighbour, hop, path, seconds, message, block)
            else:
                outcome = await _pass_on(neighbour, path, seconds, message, None)
        except Declined as shortage:
            return Failure("drained", str(shortage), hop)
        except (CallFailed, StoreUnavailable, msgspec.DecodeError) as error:
            return Failure("down", str(error), hop)
        if isinstance(outcome, Failure):
            return outcome
        return Delivered(outcome.message, (_supply(neighbour.stock_bytes), *outcome.supplies))

    async def receive(self, sender: Neighbour, envelope: Envelope) -> Delivered | Failure:
        path, hop, block = envelope.path, (sender.name, self._name), None
        if len(set(path)) < len(path) or hop not in itertools.pairwise(path):
            raise InvalidRequest("the path does not lead from the sender to this node")
        try:
            if envelope.padded_block:
                block = await _unpack(sender, hop, envelope, envelope.padded_block)
        except (Declined, StoreUnavailable, InvalidSignature, ValueError):
            reason = "its pads are unknown or spent, or its tag does not verify"
            return Failure("down", reason, hop)
        return await self.send(path, envelope.seconds, envelope.message, block)


def _supply(stock_bytes: int) -> int:
    """What a stock can carry, in as many blocks as that takes."""
    blocks, rounding = stock_bytes // MOST_BLOCK_BYTES + 1, stock_bytes // MOST_KEY_BYTES
    return max(0, stock_bytes - blocks * TAG_KEY_BYTES - rounding)


async def _pass_on(
    neighbour: Neighbour, path: Path, seconds: float, message: bytes, block: PaddedBlock | None
) -> Delivered | Failure:
    envelope = msgspec.msgpack.encode(Envelope(path, seconds - SECONDS_A_HOP, message, block))
    outcome: Delivered | Failure = decode(
        await neighbour.post("relay", envelope, seconds), _OUTCOME
    )
    return outcome


async def _pass_block(
    neighbour: Neighbour, hop: Hop, path: Path, seconds: float, message: bytes, block: bytes
) -> Delivered | Failure:
    """A neighbour that has restarted has lost its leases, so then it tries once with new pads."""
    size = len(block) + TAG_KEY_BYTES
    payer = neighbour.payer(size)
    for had_leases in (payer.pads.held_bytes > 0, False):
        pad, pads = await payer.pads.take(hop, size)
        payer.relayed_bits += 8 * size
        padded = xor(block, pad[TAG_KEY_BYTES:])
        tag = Poly1305.generate_tag(pad[:TAG_KEY_BYTES], _tagged(path, message, padded))
        outcome = await _pass_on(neighbour, path, seconds, message, PaddedBlock(pads, padded, tag))
        if isinstance(outcome, Delivered) or outcome.hop != hop:
            payer.pads.confirm(pads)
            break
        payer.pads.drop()
        if not had_leases:
            break
    return outcome


async def _unpack(sender: Neighbour, hop: Hop, envelope: Envelope, block: PaddedBlock) -> bytes:
    pad = await sender.pads.take(hop, [link.pool for link in sender.links.values()], block.pads)
    said = _tagged(envelope.path, envelope.message, block.padded)
    Poly1305.verify_tag(pad[:TAG_KEY_BYTES], said, block.tag)
    return xor(block.padded, pad[TAG_KEY_BYTES:])


def _tagged(path: Path, message: bytes, padded: bytes) -> bytes:
    return msgspec.msgpack.encode((path, message, padded))
