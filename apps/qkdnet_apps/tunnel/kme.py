"""The tunnel's first contact with its KME."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterable
from typing import Any

from qkdnet_client import AsyncKeyClient, KeyServiceError, UntrustedConnection
from qkdnet_client.fetching import is_final
from qkdnet_service.config import StateError


@contextlib.asynccontextmanager
async def checked_client(
    connection: dict[str, Any], peers: Iterable[str]
) -> AsyncIterator[AsyncKeyClient]:
    """A wrong name or certificate stops the program now. A KME that is only away may come back."""
    async with AsyncKeyClient(**connection) as kme:
        for peer in peers:
            try:
                await kme.status(peer)
            except KeyServiceError as error:
                if is_final(error) or isinstance(error, UntrustedConnection):
                    raise StateError(str(error)) from None
                logging.warning("going on without the KME's status for '%s': %s", peer, error)
        yield kme
