"""The distribution phase: the signer offers keys, and the verifiers swap halves of them."""

import hmac
import os
import random
import warnings
from collections.abc import Callable

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from qkdnet_apps.qds import scheme
from qkdnet_apps.qds.documents import MOST_BATCH_BYTES, Offer, Swap, keys_needed
from qkdnet_apps.qds.errors import Refused
from qkdnet_apps.qds.keyring import Batch, Keyring, Slot
from qkdnet_apps.qds.qkd_keys import KeysWith
from qkdnet_client import KeyClient
from qkdnet_core.auth.methods import statement
from qkdnet_core.wire import Malformed, decode
from qkdnet_service.config import StateError

_NONCE = bytes(12)  # each key seals once


def make_offer(
    keyring: Keyring,
    kme: KeyClient,
    signer: str,
    verifiers: tuple[str, str],
    parameters: scheme.Parameters,
    count: int,
    warn: Callable[[str], None] = warnings.warn,
) -> Offer:
    if len({signer, *verifiers}) < 3:
        raise StateError("the signer and the two verifiers must be three different SAEs")
    if count > (most := MOST_BATCH_BYTES // parameters.expanded_bytes):
        raise StateError(f"with keys of this length, --count is at most {most}")
    needed = keys_needed(parameters, count)
    # Both pools are checked first, so that a shortage at one wastes nothing of the other.
    pools = [KeysWith(kme, verifier) for verifier in verifiers]
    for pool in pools:
        pool.require_private(signer, warn)
        pool.require_stock(needed, count)
    first, second = (pool.draw(needed) for pool in pools)
    offer = Offer(
        batch=os.urandom(6).hex(),
        signer=signer,
        verifiers=verifiers,
        parameters=parameters,
        count=count,
        key_ids=([key.id for key in first], [key.id for key in second]),
    )
    tags = _offer_tag(first[0].value, offer), _offer_tag(second[0].value, offer)
    offer = offer.model_copy(update={"tags": tags})
    left, right = (_signing_keys(offer, [key.value for key in keys]) for keys in (first, second))
    with keyring.transaction():
        keyring.put_batch(
            Batch(
                owner=signer,
                offer=offer,
                tag_keys={verifiers[0]: first[0].value, verifiers[1]: second[0].value},
            ),
            {n: Slot(left[n] + right[n]) for n in left},
        )
        keyring.marks.renew(offer.batch)
    return offer


def make_swap(
    keyring: Keyring,
    kme: KeyClient,
    verifier: str,
    offer: Offer,
    warn: Callable[[str], None] = warnings.warn,
) -> Swap:
    """Takes up an offer. Done again, it gives the same swap: a second would give more away."""
    if verifier not in offer.verifiers:
        raise StateError(f"the offer is for {' and '.join(offer.verifiers)}, not for '{verifier}'")
    with keyring.transaction():
        if earlier := _earlier_swap(keyring, verifier, offer):
            return earlier
    side = offer.verifiers.index(verifier)
    with_other = KeysWith(kme, offer.verifiers[1 - side])
    with_other.require_private(verifier, warn)
    key_ids = offer.key_ids[side]
    values = KeysWith(kme, offer.signer).fetch(keyring, key_ids)
    if not hmac.compare_digest(_offer_tag(values[0], offer), offer.tags[side]):
        raise Refused(f"the offer is not as '{offer.signer}' made it; get another copy")

    keys, chance = _signing_keys(offer, values), random.SystemRandom()
    halves = {
        number: scheme.random_half(scheme.split(offer.parameters, key, side), chance)
        for number, key in keys.items()
    }
    (shared,) = with_other.draw(1)
    cipher, forwarding_key = _swap_keys(shared.value)
    sealed = cipher.encrypt(_NONCE, msgspec.msgpack.encode(halves), offer.fingerprint())
    swap = Swap(batch=offer.batch, sender=verifier, key_id=shared.id, sealed=sealed)
    batch = Batch(
        owner=verifier,
        offer=offer,
        tag_keys={verifier: values[0]},
        swap=swap,
        forwarding_keys={verifier: forwarding_key},
    )
    with keyring.transaction():
        if earlier := _earlier_swap(keyring, verifier, offer):
            return earlier
        keyring.put_batch(batch, {number: Slot(key) for number, key in keys.items()})
        keyring.forget_fetched(offer.signer, key_ids)
    return swap


def accept_swap(keyring: Keyring, kme: KeyClient, verifier: str, swap: Swap) -> Offer:
    with keyring.transaction():
        batch = keyring.batch(swap.batch)
    if not batch or batch.is_signers or batch.owner != verifier:
        raise StateError(
            f"{keyring.home} has no keys of '{verifier}' for batch {swap.batch}; "
            "run `qds swap` on its offer first"
        )
    if swap.sender != batch.other_verifier:
        raise StateError(
            f"this swap is from '{swap.sender}'; use the one from '{batch.other_verifier}'"
        )
    if batch.has_both_halves:
        return batch.offer

    (shared,) = KeysWith(kme, swap.sender).fetch(keyring, [swap.key_id])
    cipher, forwarding_key = _swap_keys(shared)
    try:
        opened = cipher.decrypt(_NONCE, swap.sealed, batch.offer.fingerprint())
        halves = decode(opened, dict[int, dict[int, bytes]])
    except (InvalidTag, Malformed):
        raise Refused("the swap was changed, or the two verifiers got different offers") from None
    keys = batch.forwarding_keys | {swap.sender: forwarding_key}
    with keyring.transaction():
        slots = keyring.slots(swap.batch)
        for number, slot in slots.items():
            slot.borrowed = _checked_half(batch.offer, swap.sender, halves.get(number, {}))
        keyring.put_batch(batch.model_copy(update={"forwarding_keys": keys}), slots)
        keyring.forget_fetched(swap.sender, [swap.key_id])
    return batch.offer


def _earlier_swap(keyring: Keyring, verifier: str, offer: Offer) -> Swap | None:
    if not (batch := keyring.batch(offer.batch)):
        return None
    if batch.owner != verifier:
        raise StateError(
            f"{keyring.home} belongs to '{batch.owner}'; each party needs its own --home"
        )
    if batch.offer.fingerprint() != offer.fingerprint():
        raise Refused(f"batch {offer.batch} was taken up from a different offer")
    return batch.swap


def _checked_half(offer: Offer, sender: str, half: dict[int, bytes]) -> dict[int, bytes]:
    count, side = offer.parameters.blocks, offer.verifiers.index(sender)
    fits = (p // count == side and len(b) == offer.parameters.block_bytes for p, b in half.items())
    if 2 * len(half) != count or not all(fits):
        raise Refused(f"'{sender}' did not send half of each key")
    return half


def _signing_keys(offer: Offer, values: list[bytes]) -> dict[int, bytes]:
    material, size = b"".join(values[1:]), offer.parameters.key_bytes
    return {
        index + 1: scheme.expand(offer.parameters, material[index * size : (index + 1) * size])
        for index in range(offer.count)
    }


def _offer_tag(key: bytes, offer: Offer) -> bytes:
    return hmac.digest(key, statement("qds offer", offer.fingerprint()), "sha3_256")


def _swap_keys(shared: bytes) -> tuple[AESGCM, bytes]:
    sealing, forwarding = (hmac.digest(shared, use, "sha3_256") for use in (b"swap", b"forward"))
    return AESGCM(sealing), forwarding
