"""Logs and counts every handshake and every connection."""

import logging
from collections import Counter
from collections.abc import Mapping

import prometheus_client

from qkdnet_apps.tunnel.modes import Mode
from qkdnet_apps.tunnel.session import Session
from qkdnet_apps.tunnel.sockets import Address, reason_for

_EVENTS = prometheus_client.Counter(
    "qkdnet_tunnel_events", "Connections opened, rekeyed, refused and broken.", ["event", "mode"]
)


class Journal:
    def __init__(self, wanted: Mode) -> None:
        self._wanted = wanted
        self.counts: Counter[str] = Counter()

    def keyed(self, event: str, origin: Address, session: Session) -> None:
        fallback = session.mode != self._wanted
        fields = {"group": session.group, "key_id": session.key_id, "fallback": fallback}
        self._note(event, origin, session.mode, fields, is_trouble=fallback)

    def closed(self, origin: Address, mode: Mode, sent: int, received: int) -> None:
        self._note("closed", origin, mode, {"bytes_sent": sent, "bytes_received": received})

    def failed(self, origin: Address, mode: Mode | None, error: BaseException) -> None:
        """Without a mode, it failed before it was open."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        event = "broken" if mode else "refused"
        self._note(event, origin, mode or "none", {"reason": reason_for(error)}, is_trouble=True)

    def _note(
        self,
        event: str,
        origin: Address,
        mode: str,
        fields: Mapping[str, object],
        is_trouble: bool = False,
    ) -> None:
        _EVENTS.labels(event, mode).inc()
        self.counts[event if mode == "none" else f"{event} {mode}"] += 1
        level = logging.WARNING if is_trouble else logging.INFO
        logging.log(level, "%s", event, extra={"connection": str(origin), "mode": mode, **fields})
