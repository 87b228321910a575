"""How a user reaches a network: endpoints.json, the SAEs' certificates, and a first call."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from qkdnet._network.fields import slug
from qkdnet._network.model import Network
from qkdnet._service.endpoints import ClientFiles, Endpoints, ManagerEndpoint, NodeEndpoint
from qkdnet._service.files import write_private
from qkdnet._service.identity import MONITOR, Identity
from qkdnet_cli.authority import Authority
from qkdnet_cli.provisioning import manager_token


def grant_access(
    network: Network,
    authority: Authority,
    manager_url: str,
    channel_url: str,
    kme_urls: Mapping[str, str],
    folder: Path,
    seen_as: Path,
) -> Endpoints:
    """Writes the certificates into `folder`, which the user knows by the path `seen_as`."""

    def certify(identity: Identity) -> ClientFiles:
        stem = f"saes/{slug(identity.name)}" if identity.role == "sae" else identity.role
        cert, key = Path(f"{stem}.pem"), Path(f"{stem}.key")
        authority.certify(identity, folder / cert, folder / key)
        return ClientFiles(cert=seen_as / cert, key=seen_as / key)

    write_private(folder / "ca.pem", authority.pem)
    return Endpoints(
        ca=seen_as / "ca.pem",
        manager=ManagerEndpoint(url=manager_url, token=manager_token(authority)),
        links=[link.between for link in network.links],
        channel=channel_url,
        monitor=certify(MONITOR),
        nodes={
            name: NodeEndpoint(
                kme=kme_urls[name], saes={sae: certify(Identity("sae", sae)) for sae in node.saes}
            )
            for name, node in network.nodes.items()
        },
    )


def welcome(network: Network, endpoints: Endpoints, file: Path, *patience: str) -> str:
    """The addresses, and curl lines that work as pasted. `patience` is for the first line."""
    manager = endpoints.manager
    rows = [("Dashboard", f"{manager.url}/#token={manager.token}")]
    rows += [(f"Keys at {name}", node.kme) for name, node in endpoints.nodes.items()]
    rows += [("Endpoints", str(file))]
    width = max(len(label) for label, _ in rows)
    lines = [f"  {label:{width}}  {value}" for label, value in rows]

    def curl(node: str, sae: str, other: str, route: str, *curl_options: str) -> str:
        files = endpoints.nodes[node].saes[sae]
        certificate = str(files.cert).replace("\\", "\\\\").replace(":", "\\:")  # curl's escapes
        options = ["--cacert", str(endpoints.ca), "--cert", certificate, "--key", str(files.key)]
        url = f"{endpoints.nodes[node].kme}/api/v1/keys/{quote(other, safe='')}/{route}"
        return shlex.join(["curl", "-sS", "--noproxy", "*", *curl_options, *options, url])

    for link in network.links:
        masters, slaves = (network.nodes[name].saes for name in link.between)
        if masters and slaves:
            lines += [
                f"\nGet a key from {link.sender}:\n",
                curl(link.sender, masters[0], slaves[0], "enc_keys", *patience),
                f"\nGet the same key from {link.receiver}, with its key_ID in place of KEY_ID:\n",
                curl(link.receiver, slaves[0], masters[0], "dec_keys?key_ID=KEY_ID"),
            ]
            break
    return "\n".join(lines)
