"""The scheme's QKD keys, from a KME whose status may be no more than advice, or be refused."""

import functools
from collections.abc import Callable

from qkdnet_apps.qds.errors import Refused
from qkdnet_apps.qds.keyring import Keyring
from qkdnet_apps.qds.scheme import QKD_KEY_BYTES
from qkdnet_client import BadRequest, Key, KeyClient, KeysUnavailable, NotAuthorised, Status
from qkdnet_client.drawing import cut, size_for

KEY_BITS = 8 * QKD_KEY_BYTES


class KeysWith:
    """The keys that this SAE shares with one other."""

    def __init__(self, kme: KeyClient, other: str) -> None:
        self._kme, self._other = kme, other

    @functools.cached_property
    def _status(self) -> Status | None:
        """None only if another vendor's KME refuses it. Any other failure might hide a relay."""
        try:
            return self._kme.status(self._other)
        except (BadRequest, NotAuthorised) as refusal:
            if refusal.code:
                raise
            return None

    @property
    def _at_once(self) -> int:
        return max(1, self._status.max_key_per_request) if self._status else 1

    @property
    def _may_be_read(self) -> object:
        return self._status and self._status.status_extension.get("qkdnet_relays_may_read")

    def require_private(self, own: str, warn: Callable[[str], None]) -> None:
        """A party whose node relayed the other two's key could forge, or repudiate at will."""
        between = f"between '{own}' and '{self._other}'"
        if self._may_be_read:
            raise Refused(
                f"a third node could read the key {between}, so signatures would not be safe; "
                "remove `end_to_end_kem: false` from the network's relay settings"
            )
        if self._may_be_read is None:
            warn(
                f"the KME does not say whether a relay can read the key {between}; "
                "if the third party's node can, these signatures are not safe"
            )

    def require_stock(self, keys: int, signatures: int) -> None:
        """Only qkdnet's count is known to be the whole stock."""
        if not (status := self._status) or self._may_be_read is None:
            return
        needed = keys * size_for(KEY_BITS, status)
        if (stock := status.stored_key_count * status.key_size) < needed:
            raise KeysUnavailable(
                f"{signatures} signatures need {needed:,} bits of key with '{self._other}', "
                f"and there are {stock:,}; wait, or lower --count"
            )

    def draw(self, count: int) -> list[Key]:
        size, step = size_for(KEY_BITS, self._status), self._at_once
        return [
            cut(key, KEY_BITS)
            for start in range(0, count, step)
            for key in self._kme.get_keys(self._other, number=min(step, count - start), size=size)
        ]

    def fetch(self, keyring: Keyring, key_ids: list[str]) -> list[bytes]:
        """Each is kept as it comes, since none can be fetched twice."""
        master = self._other
        with keyring.transaction():
            held = keyring.fetched(master, key_ids)
        missing = [key_id for key_id in key_ids if key_id not in held]
        step = self._at_once if len(missing) > 1 else 1
        for wanted in (missing[start : start + step] for start in range(0, len(missing), step)):
            keys = dict(zip(wanted, self._kme.fetch_keys(master, wanted), strict=True))
            with keyring.transaction():
                keyring.keep_fetched(master, keys)
            held |= {key_id: key.value for key_id, key in keys.items()}
        if any(len(value) < QKD_KEY_BYTES for value in held.values()):
            raise Refused(f"'{master}' drew keys of fewer than {KEY_BITS} bits")
        return [held[key_id][:QKD_KEY_BYTES] for key_id in key_ids]
