"""The client's QKD keys: how fast it draws them, and when it may do without."""

import math
import time

from aiolimiter import AsyncLimiter

from qkdnet_apps.tunnel.modes import KEY_BITS
from qkdnet_apps.tunnel.sockets import TunnelError
from qkdnet_client import AsyncKeyClient, Key, KeyServiceError, KeysUnavailable
from qkdnet_client.drawing import Drawing

_LONGEST_WAIT_SECONDS = 5.0
_SUSPICION_SECONDS = 60.0


class NoKey(TunnelError):
    pass


class KeySupply:
    def __init__(
        self,
        kme: AsyncKeyClient,
        master: str,
        slave: str,
        *,
        keys_per_second: float,
        may_fall_back: bool,
        prefetch: bool,
    ) -> None:
        self._drawing, self.master = Drawing(kme, slave, KEY_BITS), master
        self._may_fall_back, self._prefetch, self._wasted_at = may_fall_back, prefetch, -math.inf
        self._rate, self._waiting, burst = keys_per_second, 0, max(1.0, keys_per_second)
        self._limiter = AsyncLimiter(burst, burst / keys_per_second)
        self._spare: Key | None = None
        self._drawing_spare = False

    def take_spare(self) -> Key | None:
        spare, self._spare = self._spare, None
        return spare

    async def take_new(self) -> Key | None:
        """None tells the caller to fall back. Only the KME's own word, over TLS, can cause that."""
        try:
            return await self._draw()
        except KeysUnavailable as shortage:
            if not self._may_fall_back:
                raise NoKey(f"no QKD key, and the policy is to refuse: {shortage}") from None
            # Breaking handshakes until the pool is empty must not earn a weaker mode.
            if time.monotonic() - self._wasted_at < _SUSPICION_SECONDS:
                raise NoKey(
                    f"no QKD key, and no fallback for {_SUSPICION_SECONDS:g} s after a hybrid "
                    f"connection has failed: {shortage}"
                ) from None
            return None
        except KeyServiceError as error:
            raise NoKey(f"no QKD key: {error}") from None

    def note_waste(self) -> None:
        self._wasted_at = time.monotonic()

    async def draw_spare(self) -> str | None:
        """Keeps one key in hand for the next handshake. Returns its ID, if it drew one."""
        if not self._prefetch or self._spare or self._drawing_spare:
            return None
        self._drawing_spare = True
        try:
            self._spare = await self._draw()
            return self._spare.id
        except (KeyServiceError, NoKey):
            return None  # `take_new` will meet the cause again, and report it
        finally:
            self._drawing_spare = False

    async def _draw(self) -> Key:
        """A second's worth of keys may go at once. Beyond that, callers wait their turn."""
        is_far_off = self._waiting + 1 > _LONGEST_WAIT_SECONDS * self._rate
        if is_far_off and not self._limiter.has_capacity():
            raise NoKey(f"connections need more than --keys-per-second {self._rate:g}")
        self._waiting += 1
        try:
            await self._limiter.acquire()
        finally:
            self._waiting -= 1
        return await self._drawing.draw()
