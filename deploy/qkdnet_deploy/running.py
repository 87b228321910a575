"""Attaches to a running network, or starts one for the length of a `with` block."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qkdnet_client import AsyncKeyClient, KeyClient
from qkdnet_core.settings.fields import suggest
from qkdnet_core.settings.model import Network, default_network, patched
from qkdnet_deploy.endpoints import ENDPOINTS_FILE, running_endpoints
from qkdnet_deploy.manager_client import BlockingManagerClient
from qkdnet_deploy.trust.brought import read_brought, require_python_for_psk
from qkdnet_service.config import StateError
from qkdnet_service.settings_files import load_network
from qkdnet_service.tls.identity import Identity


class RunningNetwork:
    """The network that runs from a state folder, whoever started it.

    >>> from qkdnet.testing import RunningNetwork
    >>> sorted(RunningNetwork(qkd_network.state).connection("bob-app"))
    ['ca', 'cert', 'key', 'url']
    """

    def __init__(self, state: str | os.PathLike[str]) -> None:
        self.state = Path(state)
        self._endpoints = running_endpoints(self.state)
        self.manager_url = self._endpoints.manager.url
        self.manager_token = self._endpoints.manager.token
        self._manager = BlockingManagerClient(self.manager_url, self.manager_token)

    def connection(self, sae: str) -> dict[str, Any]:
        """The `url`, `cert`, `key` and `ca` that any ETSI GS QKD 014 client needs, as strings."""
        home = self._endpoints.nodes[self._home(sae)]
        files = {**home.saes[sae].model_dump(mode="json"), "ca": str(home.ca or self._endpoints.ca)}
        return {"url": home.kme, **files}

    def pinned_connection(self, sae: str) -> dict[str, Any]:
        """For qkdnet's clients, which then accept no other node in its place."""
        return self.connection(sae) | {
            "ca": str(self._endpoints.ca),
            "kme_name": self.kme_name(sae),
        }

    def kme_name(self, sae: str) -> str:
        """A name that only the certificate of this SAE's node has."""
        return Identity("node", self._home(sae)).server_name

    def client(self, sae: str) -> KeyClient:
        return KeyClient(**self.pinned_connection(sae))

    def async_client(self, sae: str) -> AsyncKeyClient:
        return AsyncKeyClient(**self.pinned_connection(sae))

    def inject(
        self,
        node: str,
        answer: int | str | None = None,
        *,
        call: str | None = None,
        sae: str | None = None,
        delay_ms: float = 0,
        times: int | None = None,
    ) -> None:
        """Makes a node answer wrongly, `times` times or until `clear_faults`.

        `answer` is a status, `hang`, `reset`, `lost-reply`, `malformed`, `wrong-key` or
        `empty-pool`. An order that the node cannot follow raises `ValueError`.

        >>> qkd_network.inject("alice", 503, call="enc_keys", times=1)
        >>> qkd_network.client("alice-app").get_keys("bob-app")
        Traceback (most recent call last):
        qkdnet_client.errors.KeysUnavailable: injected fault: 503
        """
        order = {"answer": answer, "call": call, "sae": sae, "delay_ms": delay_ms, "times": times}
        self._manager.call("POST", "nodes", node, "faults", body=order)

    def clear_faults(self, node: str | None = None) -> None:
        """At one node, or at all."""
        for name in [node] if node else self._endpoints.nodes:
            self._manager.call("DELETE", "nodes", name, "faults")

    def refusals(self, node: str) -> list[dict[str, Any]]:
        """The latest connections and requests that the node has refused, the newest first."""
        return list(self._manager.call("GET", "nodes", node, "refusals"))

    def cut_link(self, link: str | None = None) -> None:
        """Cuts the fibre of this link, or of the only one. Its stock is still served."""
        self._manager.call("PATCH", "links", self._link(link), body={"fault": "fibre-cut"})

    def repair_link(self, link: str | None = None) -> None:
        self._manager.call("PATCH", "links", self._link(link), body={"fault": None})

    def _link(self, link: str | None) -> str:
        ids = [str(view["id"]) for view in self._manager.call("GET", "links")]
        if link not in ids and (link or len(ids) > 1):
            raise ValueError(f"name one of this network's links; {suggest(link or '', ids)}")
        return link or ids[0]

    def _home(self, sae: str) -> str:
        homes = {name: home for home, node in self._endpoints.nodes.items() for name in node.saes}
        if sae not in homes:
            raise StateError(f"there is no SAE '{sae}'; {suggest(sae, homes)}")
        return homes[sae]


def choose_saes(state: Path, master: str | None, slave: str | None) -> tuple[str, str]:
    """A master and a slave. One that is not named is the first SAE that could take the part."""
    endpoints = running_endpoints(state)
    gateways = (saes for node in endpoints.nodes.values() for saes in node.gateways.values())
    foreign = {sae for saes in gateways for sae in saes}
    if {master, slave} & foreign and not (master and slave):
        first = next((sae for node in endpoints.nodes.values() for sae in node.saes), None)
        master, slave = master or first, slave or first
    for sae in (sae for sae in (master, slave) if sae and sae not in foreign):
        RunningNetwork(state).connection(sae)  # refuses an unknown name
    if master and slave:
        return master, slave
    for ends in (*endpoints.links, *itertools.combinations(endpoints.nodes, 2)):
        for near, far in (ends, ends[::-1]):
            for pair in itertools.product(endpoints.nodes[near].saes, endpoints.nodes[far].saes):
                if master in (None, pair[0]) and slave in (None, pair[1]):
                    return pair
    raise StateError("keys need two SAEs; add `saes` to the network")


@contextlib.contextmanager
def local_network(
    network: Network | str | os.PathLike[str] | None = None,
) -> Iterator[RunningNetwork]:
    """Runs a network, or that of a file, on free ports and from a temporary folder.

    Without one: Alice and Bob, with `alice-app` and `bob-app`, and short rounds for an early key.

    >>> from qkdnet.testing import local_network
    >>> with local_network() as network, network.client("alice-app") as alice:
    ...     alice.status("bob-app").key_size
    256
    """
    if network is None:
        usual = default_network()
        network = usual.model_copy(
            update={"links": (patched(usual.links[0], {"block_bits": 2e5}),)}
        )
    network = network if isinstance(network, Network) else load_network(network)
    require_python_for_psk(network)
    read_brought(network)
    with tempfile.TemporaryDirectory(prefix="qkdnet-") as folder:
        file = Path(folder, "network.json")
        file.write_text(network.model_dump_json(exclude_unset=True), encoding="utf-8")
        command = [sys.executable, "-P", "-m", "qkdnet_deploy.processes", folder]
        with started(command, Path(folder)) as running:
            yield running


@contextlib.contextmanager
def started(command: Sequence[str], state: Path) -> Iterator[RunningNetwork]:
    """`command` runs a network from this state folder."""
    # In a session of its own, so that Ctrl-C leaves it running until this block has ended.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            while not (state / ENDPOINTS_FILE).exists():
                if process.poll() is not None:
                    raise StateError("the network did not start; standard error has the cause")
                time.sleep(0.05)
            yield RunningNetwork(state)
        finally:
            process.terminate()
            process.wait()
