"""The three attacks of García-Cid et al., section 3, each played once. True means it succeeded."""

import random
from collections.abc import Callable
from hashlib import shake_256

from qkdnet_apps.qds import scheme


class Parties:
    """A finished distribution, in memory. Bob verifies first."""

    def __init__(self, parameters: scheme.Parameters, chance: random.Random) -> None:
        self.parameters, self.chance = parameters, chance
        keys = [scheme.expand(parameters, chance.randbytes(parameters.key_bytes)) for _ in range(2)]
        bobs, charlies = (scheme.split(parameters, key, side) for side, key in enumerate(keys))
        self.alice = bobs | charlies
        self.bob = bobs | scheme.random_half(charlies, chance)
        self.charlie = charlies | scheme.random_half(bobs, chance)

    def sign(self, blocks: scheme.Blocks, message: bytes) -> bytes:
        """A block that the signer lacks is guessed."""
        key = b"".join(
            blocks.get(place) or self.chance.randbytes(self.parameters.block_bytes)
            for place in range(2 * self.parameters.blocks)
        )
        return scheme.sign(self.parameters, key, self._digest(message))

    def bob_accepts(self, message: bytes, signature: bytes) -> bool:
        bad = scheme.bad_blocks(self.parameters, self.bob, self._digest(message), signature)
        return scheme.accepts(self.parameters, bad, forwarded=False)

    def charlie_accepts(self, message: bytes, signature: bytes) -> bool:
        bad = scheme.bad_blocks(self.parameters, self.charlie, self._digest(message), signature)
        return scheme.accepts(self.parameters, bad, forwarded=True)

    def _digest(self, message: bytes) -> bytes:
        return shake_256(message).digest(self.parameters.digest_bytes)


def nobody(parties: Parties) -> bool:
    """The control: success here is that both accept."""
    signature = parties.sign(parties.alice, b"pay 10")
    return parties.bob_accepts(b"pay 10", signature) and parties.charlie_accepts(
        b"pay 10", signature
    )


def tampering(parties: Parties) -> bool:
    return parties.charlie_accepts(b"pay 90", parties.sign(parties.alice, b"pay 10"))


def forgery(parties: Parties) -> bool:
    return parties.charlie_accepts(b"pay 90", parties.sign(parties.bob, b"pay 90"))


def repudiation(parties: Parties) -> bool:
    """Alice spoils the fewest blocks of Charlie's key that make him refuse."""
    count = parties.parameters.blocks
    spoilt = parties.chance.sample(range(count, 2 * count), parties.parameters.threshold)
    kept = {place: block for place, block in parties.alice.items() if place not in spoilt}
    signature = parties.sign(kept, b"pay 10")
    return parties.bob_accepts(b"pay 10", signature) and not parties.charlie_accepts(
        b"pay 10", signature
    )


ATTACKS: dict[str, Callable[[Parties], bool]] = {
    "none": nobody,
    "tampering": tampering,
    "forgery": forgery,
    "repudiation": repudiation,
}
