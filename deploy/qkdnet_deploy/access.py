"""How a user reaches a network: endpoints.json, the SAEs' certificates, and a first call."""

import itertools
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import quote, urlsplit

from qkdnet_core.settings.fields import slug
from qkdnet_core.settings.model import Network
from qkdnet_deploy.endpoints import (
    CA_FILE,
    CRL_FILE,
    TOKEN_FILE,
    ClientFiles,
    Endpoints,
    ManagerEndpoint,
    NodeEndpoint,
    SkipPskEndpoint,
)
from qkdnet_deploy.layout import Address, file_stem
from qkdnet_deploy.monitoring.prometheus import write_prometheus_files
from qkdnet_deploy.trust.authority import Authority
from qkdnet_deploy.trust.brought import read_brought
from qkdnet_service.files import write_private
from qkdnet_service.tls.identity import CHANNEL, MONITOR, Identity


def client_files(folder: Path, identity: Identity, saes: Collection[str] = ()) -> ClientFiles:
    stem = f"saes/{file_stem(identity.name, saes)}" if identity.role == "sae" else identity.role
    return ClientFiles(cert=folder / f"{stem}.pem", key=folder / f"{stem}.key")


def publish_skip_psk(authority: Authority, sae: str, files: ClientFiles) -> Path:
    write_private(path := files.cert.with_suffix(".psk"), authority.skip_psk(sae).key.hex() + "\n")
    return path


def take_over_earlier_files(folder: Path, sae: str, files: ClientFiles) -> None:
    """Release 0.1.0 named them by the SAE's slug. Those names go on leading to the same files."""
    for path in (files.key, files.cert):
        earlier = folder / "saes" / (slug(sae) + path.suffix)
        if earlier != path and earlier.is_file() and not earlier.is_symlink():
            write_private(path, earlier.read_bytes())
            earlier.unlink()
            earlier.symlink_to(path.name)


def publish_crl(authority: Authority, folder: Path) -> None:
    for certificate in folder.glob("saes/*.pem"):  # also of SAEs that have left the network file
        authority.issued.keep(certificate)
    authority.write_crl(folder / CRL_FILE)


def grant_access(
    network: Network,
    authority: Authority,
    manager_url: str,
    channel_urls: Mapping[str, str],
    kme_urls: Mapping[str, str],
    folder: Path,
    seen_as: Path,
) -> Endpoints:
    """Writes the certificates into `folder`, which the user knows by the path `seen_as`."""

    saes, brought = network.homes, read_brought(network)
    twins = Counter(sae.casefold() for sae in saes)
    alike = [sae for sae in saes if twins[sae.casefold()] > 1]

    def certify(identity: Identity, key_type: str = "ecdsa-p256") -> ClientFiles:
        files = client_files(folder, identity, alike)
        if identity.role == "sae":
            take_over_earlier_files(folder, identity.name, files)
        authority.certify(identity, files.cert, files.key, key_type=key_type)
        return client_files(seen_as, identity, alike)

    def endpoint(name: str) -> NodeEndpoint:
        node = network.nodes[name]
        found = NodeEndpoint(
            kme=kme_urls[name],
            kme_name=Identity("node", name).server_name,
            etsi004=urlsplit(kme_urls[name]).netloc,
            gateways={label: gateway.saes for label, gateway in node.gateways.items()},
            saes={sae: certify(Identity("sae", sae), node.tls.key_type) for sae in node.saes},
        )
        if anchor := brought[name].anchor:
            write_private(folder / (file := f"cas/{file_stem(name, network.nodes)}.pem"), anchor)
            found.ca = seen_as / file
        if node.skip_psk_port and (sae := node.skip_sae):
            key = publish_skip_psk(
                authority, sae, client_files(folder, Identity("sae", sae), alike)
            )
            url = Address("", str(urlsplit(found.kme).hostname), node.skip_psk_port).url("https")
            key = seen_as / key.relative_to(folder)
            found.skip_psk = SkipPskEndpoint(url=url, identity=sae, key=key)
        return found

    write_private(folder / CA_FILE, authority.pem)
    write_private(folder / TOKEN_FILE, authority.manager_token)
    endpoints = Endpoints(
        ca=seen_as / CA_FILE,
        crl=seen_as / CRL_FILE,
        manager=ManagerEndpoint(url=manager_url, token=authority.manager_token),
        links=[link.between for link in network.links],
        channel=channel_urls[CHANNEL.name],
        further_channels={name: url for name, url in channel_urls.items() if name != CHANNEL.name},
        monitor=certify(MONITOR),
        nodes={name: endpoint(name) for name in network.nodes},
    )
    publish_crl(authority, folder)
    write_prometheus_files(endpoints, folder)
    return endpoints


def welcome(
    network: Network, endpoints: Endpoints, file: Path, *patience: str, shows_token: bool = False
) -> str:
    """The addresses, and curl lines that work as pasted. `patience` is for the first line."""
    manager = endpoints.manager
    rows = [("Dashboard", f"{manager.url}/"), ("Its token", str(file.with_name(TOKEN_FILE)))]
    if shows_token:
        rows = [("Dashboard", f"{manager.url}/#token={manager.token}")]
    rows += [(f"Keys at {name}", node.kme) for name, node in endpoints.nodes.items()]
    rows += [
        (f"SKIP with a PSK at {name}", node.skip_psk.url)
        for name, node in endpoints.nodes.items()
        if node.skip_psk
    ]
    rows += [("Endpoints", str(file))]
    width = max(len(label) for label, _ in rows)
    lines = [f"  {label:{width}}  {value}" for label, value in rows]

    def curl(node: str, sae: str, other: str, route: str, *curl_options: str) -> str:
        files = endpoints.nodes[node].saes[sae]
        certificate = str(files.cert).replace("\\", "\\\\").replace(":", "\\:")  # curl's escapes
        options = ["--cacert", str(endpoints.ca), "--crlfile", str(endpoints.crl)]
        options += ["--cert", certificate, "--key", str(files.key)]
        base = endpoints.nodes[node].kme
        if endpoints.nodes[node].ca:  # its own certificate need not name this address
            options += ["--connect-to", f"::{urlsplit(base).netloc}"]
            base = f"https://{endpoints.nodes[node].kme_name}"
        url = f"{base}/api/v1/keys/{quote(other, safe='')}/{route}"
        return shlex.join(["curl", "-sS", "--noproxy", "*", *curl_options, *options, url])

    served = [name for name, node in network.nodes.items() if node.saes]
    pairs = [link.between for link in network.links if set(link.between) <= set(served)]
    for near, far in [*pairs, *itertools.pairwise(served)][:1]:
        master, slave = network.nodes[near].saes[0], network.nodes[far].saes[0]
        lines += [
            f"\nGet a key from {near}:\n",
            curl(near, master, slave, "enc_keys", *patience),
            f"\nGet the same key from {far}, with its key_ID in place of KEY_ID:\n",
            curl(far, slave, master, "dec_keys?key_ID=KEY_ID"),
        ]
    return "\n".join(lines)
