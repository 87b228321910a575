"""What every delivery API does: find the pool of two SAEs, and issue or fetch from it."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from qkdnet import Key
from qkdnet._service.identity import DEMONSTRATION_PREFIX
from qkdnet._service.web import Refusal
from qkdnet_kms import etsi014_formats as formats
from qkdnet_kms.metrics import KEYS_SERVED
from qkdnet_kms.pool import NotFound, NotYours, Pool, Shortage, TooLarge
from qkdnet_kms.stores import StoreUnavailable

_RETRY_SOON = {"Retry-After": "1"}


@dataclass(frozen=True)
class Kme:
    """A node's key management entity. `pools` are by peer, and `sae_homes` give each SAE's node."""

    node: str
    pools: Mapping[str, Pool]
    sae_homes: Mapping[str, str]

    def pool_towards(self, own_sae: str, other_sae: str) -> Pool:
        home = self.sae_homes.get(other_sae)
        # The dashboard's SAEs and the users' do not see each other.
        if (
            home is None
            or len({sae.startswith(DEMONSTRATION_PREFIX) for sae in (own_sae, other_sae)}) > 1
        ):
            raise Refusal(400, f"there is no SAE '{other_sae[:80]}' in this network")
        if other_sae == own_sae:
            raise Refusal(400, "the path must name the other SAE, not the caller")
        if home == self.node:
            raise Refusal(400, f"'{other_sae}' is on this node too; keys need two nodes")
        if home not in self.pools:
            raise Refusal(503, f"'{self.node}' has no link to '{home}'")
        return self.pools[home]

    async def issue(self, master: str, slave: str, number: int, size: int) -> list[Key]:
        pool = self.pool_towards(master, slave)
        _check_amount(number, size)
        with _as_refusals():
            keys = await pool.issue(master, slave, number, size // 8)
        KEYS_SERVED.labels(pool.link.id, "enc_keys").inc(len(keys))
        return keys

    async def fetch(self, master: str, slave: str, key_ids: list[str]) -> list[Key]:
        pool = self.pool_towards(slave, master)
        if len({key_id.lower() for key_id in key_ids}) < len(key_ids):
            raise Refusal(400, "a key_ID is listed twice")
        neighbours = [sae for sae, home in self.sae_homes.items() if home == self.node]
        with _as_refusals():
            keys = await pool.claim(master, slave, key_ids, neighbours)
        KEYS_SERVED.labels(pool.link.id, "dec_keys").inc(len(keys))
        return keys


def _check_amount(number: int, size: int) -> None:
    if not 1 <= number <= formats.MAX_KEYS_PER_REQUEST:
        raise Refusal(400, f"number shall be from 1 to {formats.MAX_KEYS_PER_REQUEST}")
    if size % 8:
        raise Refusal(400, "size shall be a multiple of 8")
    if not formats.MIN_KEY_BITS <= size <= formats.MAX_KEY_BITS:
        limits = f"{formats.MIN_KEY_BITS} to {formats.MAX_KEY_BITS}"
        raise Refusal(400, f"size is in bits, and shall be from {limits}")


@contextlib.contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except NotFound:
        raise Refusal(400, "one or more keys specified are not found on KME") from None
    except NotYours:
        raise Refusal(401, "one or more keys specified were issued for another SAE") from None
    except TooLarge as shortage:
        raise Refusal(503, str(shortage)) from None
    except Shortage as shortage:
        raise Refusal(503, str(shortage), headers=_RETRY_SOON) from None
    except StoreUnavailable as error:
        raise Refusal(503, "key data access error", [{"cause": str(error)}], _RETRY_SOON) from None
