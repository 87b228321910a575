"""`qkdnet key`: the three ETSI GS QKD 014 calls, made with an SAE's own certificate."""

import itertools
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from qkdnet._network.fields import suggest
from qkdnet._service.config import StateError
from qkdnet_cli.access import running_endpoints


class KeyCallFailed(Exception):
    """The node refused, or did not answer."""


class SaePair:
    """A master and a slave. One that is not named is the first SAE that could take the part."""

    def __init__(self, state: Path, master: str | None, slave: str | None) -> None:
        self._endpoints = running_endpoints(state)
        nodes = self._endpoints.nodes
        self._homes = {sae: name for name, node in nodes.items() for sae in node.saes}
        for sae in filter(None, (master, slave)):
            if sae not in self._homes:
                raise StateError(f"there is no SAE '{sae}'; {suggest(sae, self._homes)}")
        pairs = [
            pair
            for ends in self._endpoints.links
            for near, far in (ends, ends[::-1])
            for pair in itertools.product(nodes[near].saes, nodes[far].saes)
            if master in (None, pair[0]) and slave in (None, pair[1])
        ]
        if not (pairs or (master and slave)):
            raise StateError(
                "keys need SAEs at both ends of a link; add `saes` to the network file"
            )
        self._master, self._slave = (master, slave) if master and slave else pairs[0]

    def status(self) -> Any:
        return self._call(self._master, self._slave, "status", None)

    def get(self, number: int, size: int) -> Any:
        return self._call(self._master, self._slave, "enc_keys", {"number": number, "size": size})

    def fetch(self, key_ids: list[str]) -> Any:
        body = {"key_IDs": [{"key_ID": key_id} for key_id in key_ids]}
        return self._call(self._slave, self._master, "dec_keys", body)

    def _call(self, own: str, other: str, route: str, body: Any) -> Any:
        node = self._endpoints.nodes[self._homes[own]]
        url = f"{node.kme}/api/v1/keys/{quote(other, safe='')}/{route}"
        try:
            context = ssl.create_default_context(cafile=self._endpoints.ca)
            context.load_cert_chain(node.saes[own].cert, node.saes[own].key)
        except OSError as error:
            raise StateError(f"{own}'s certificate files cannot be used: {error}") from None
        try:
            with httpx.Client(verify=context, trust_env=False, timeout=30) as client:
                response = client.request("POST" if body else "GET", url, json=body)
        except httpx.TransportError as error:
            raise KeyCallFailed(f"{node.kme} does not answer: {error}") from None
        if not response.is_success:
            raise KeyCallFailed(f"{response.status_code}: {response.json()['message']}")
        return response.json()
