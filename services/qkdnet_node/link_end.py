"""What a node has for one of its links, whichever end it is."""

from dataclasses import dataclass

from qkdnet._auth.methods import Credentials
from qkdnet._network.model import Link
from qkdnet._service.client import ServiceClient
from qkdnet_kms.pool import Pool


@dataclass(frozen=True)
class LinkEnd:
    pool: Pool
    credentials: Credentials
    channel: ServiceClient

    @property
    def link(self) -> Link:
        return self.pool.link
