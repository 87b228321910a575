"""Revokes, renews and resets the members of a network that may be running."""

import contextlib
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509

from qkdnet_core.settings.fields import DEMONSTRATION_PREFIX, suggest
from qkdnet_deploy.access import (
    client_files,
    publish_crl,
    publish_skip_psk,
    take_over_earlier_files,
)
from qkdnet_deploy.containers.volumes import ACCESS, access_folder
from qkdnet_deploy.endpoints import (
    CONTAINER_ACCESS,
    CRL_FILE,
    ENDPOINTS_FILE,
    TOKEN_FILE,
    Endpoints,
)
from qkdnet_deploy.layout import effect, manager_folder, node_folder, node_folders, service_folders
from qkdnet_deploy.provisioning import earlier_homes, enrol, give_skip_psk
from qkdnet_deploy.trust.authority import Authority
from qkdnet_deploy.trust.issued import holder_of
from qkdnet_service.config import (
    ManagerConfig,
    NodeConfig,
    NodeTls,
    ServiceFolder,
    StateError,
    refuse_newer_files,
)
from qkdnet_service.files import write_private
from qkdnet_service.tls.identity import (
    CHANNEL,
    MANAGER,
    MONITOR,
    TOKEN,
    Identity,
    demonstration_sae,
)


def revoke(state: Path, name: str) -> str:
    identity, authority = _open(state, name)
    if identity in _always_present(state):
        raise StateError(f"run `qkdnet renew {name}`, which voids the old one and makes another")
    authority.root.revoke(identity)
    _tell_everyone(state, authority)
    when = effect(state, "If the network runs, it knows within a second")
    outcome = f"The {_title(identity)} is revoked. {when}."
    if identity.role == "node":
        crl = _as_the_user_sees(access_folder(state) / CRL_FILE)
        outcome += f" Applications refuse it once they have the new {crl}."
    return outcome


def renew(state: Path, name: str) -> str:
    identity, authority = _open(state, name)
    if identity in _always_present(state):
        outcome = _replace(state, authority, identity)
    else:
        outcome = _readmit(state, authority, identity)
    _tell_everyone(state, authority)
    return outcome


def request_reset(state: Path, node: str) -> None:
    folder = node_folder(state, node)
    if not folder.config.exists():
        raise StateError(
            f"{state} has no node '{node}'; check the name and --state. For containers: "
            "docker compose run --rm provision qkdnet reset NODE --state /state"
        )
    folder.request_reset()


def _open(state: Path, name: str) -> tuple[Identity, Authority]:
    refuse_newer_files(state)
    identity, authority = _identify(state, name), Authority(state / "authority")
    authority.root.catch_up(service_folders(state))
    return identity, authority


def _readmit(state: Path, authority: Authority, identity: Identity) -> str:
    authority.root.readmit(identity)
    if identity.role == "sae":
        consequence = _certify_client(state, authority, identity)
    else:
        folder = node_folder(state, identity.name)
        enrol(authority, folder, NodeConfig.load(folder.config), afresh=True)
        consequence = effect(state, "If it runs, it restarts to use them")
    return f"The {_title(identity)} has new certificates. {consequence}."


def _replace(state: Path, authority: Authority, identity: Identity) -> str:
    if identity == TOKEN:
        when = effect(state, "The manager no longer takes the old one")
        return f"The new token is in {_replace_token(state, authority)}. {when}."
    if identity == MONITOR:
        authority.root.void([MONITOR])
        consequence = _certify_client(state, authority, MONITOR)
        return f"The monitor has a new certificate, and the old one is void. {consequence}."
    folder, token_too = ServiceFolder(state / identity.name), ""
    held = {identity: folder}
    if identity == MANAGER:  # whoever had its certificate had all that is in its folder
        nodes = ManagerConfig.load(folder.config).node_urls
        held |= {Identity("sae", demonstration_sae(n)): folder.demonstration(n) for n in nodes}
        token_too = f" The new token is in {_replace_token(state, authority)}."
    authority.root.void(held)
    for holder, files in reversed(held.items()):  # the service's own last, as that restarts it
        hosts = _hosts_of_channel(state, holder.name) if holder.role == CHANNEL.role else []
        authority.certify(holder, files.certificate, files.private_key, hosts)
    when = effect(state, "If it runs, it restarts to use it")
    return f"The {identity.name} has a new certificate, and the old one is void. {when}.{token_too}"


def _replace_token(state: Path, authority: Authority) -> Path:
    path, access = ServiceFolder(state / "manager").config, access_folder(state)
    config = ManagerConfig.load(path)
    authority.root.void([TOKEN])
    config.token = authority.manager_token
    config.save(path)
    write_private(access / TOKEN_FILE, config.token)
    if (access / ENDPOINTS_FILE).exists():
        endpoints = Endpoints.load(access / ENDPOINTS_FILE)
        endpoints.manager.token = config.token
        endpoints.save(access / ENDPOINTS_FILE)
    return _as_the_user_sees(access / TOKEN_FILE)


def _certify_client(state: Path, authority: Authority, identity: Identity) -> str:
    access, home = access_folder(state), _home_of(state, identity)
    files = client_files(access, identity, home.homes.saes if home else ())
    if identity.role == "sae":
        take_over_earlier_files(access, identity.name, files)
    key_type = (home.tls if home else NodeTls()).key_type
    authority.certify(identity, files.cert, files.key, key_type=key_type, afresh=True)
    given = [files.cert, files.key]
    if home and home.skip_psk_port and home.homes.skip_saes[home.name] == identity.name:
        give_skip_psk(authority, node_folder(state, home.name), home)
        given.append(publish_skip_psk(authority, identity.name, files))
    return f"Give it {' and '.join(str(_as_the_user_sees(path)) for path in given)}"


def _home_of(state: Path, identity: Identity) -> NodeConfig | None:
    homes = earlier_homes(state)
    node = homes.saes.get(identity.name) if homes and identity.role == "sae" else None
    return NodeConfig.load(node_folder(state, node).config) if node else None


def _always_present(state: Path) -> list[Identity]:
    """No network runs without these, so they are replaced in one step and never barred."""
    further: Iterable[str] = ()
    with contextlib.suppress(StateError):  # a node can still be revoked
        further = ManagerConfig.load(manager_folder(state).config).further_channels
    return [TOKEN, MANAGER, CHANNEL, MONITOR, *(Identity(CHANNEL.role, name) for name in further)]


def _hosts_of_channel(state: Path, name: str) -> list[str]:
    url = ManagerConfig.load(manager_folder(state).config).channel_urls[name]
    return [str(urlsplit(url).hostname)]


def _as_the_user_sees(path: Path) -> Path:
    return CONTAINER_ACCESS / path.relative_to(ACCESS) if path.is_relative_to(ACCESS) else path


def _tell_everyone(state: Path, authority: Authority) -> None:
    for folder in service_folders(state):
        authority.root.tell(folder)
    for folder in node_folders(state):  # a folder from a release that kept no copies
        authority.issued.keep(folder.certificate)
    publish_crl(authority, access_folder(state))


def _identify(state: Path, name: str) -> Identity:
    """`name` may begin with a role, as in `node/`. Without one, the user's names come first."""
    known = set()
    for config in (NodeConfig.load(folder.config) for folder in node_folders(state)):
        saes = (sae for sae in config.own_saes if not sae.startswith(DEMONSTRATION_PREFIX))
        known |= {Identity("node", config.name), *(Identity("sae", sae) for sae in saes)}
    known |= set(_certified_saes(access_folder(state)))
    if not known:
        raise StateError(
            f"{state} holds no network; pass its --state. For containers: "
            "docker compose run --rm provision qkdnet COMMAND NAME --state /state"
        )
    name = unicodedata.normalize("NFC", name)
    found = _called(name, known) or _called(name, _always_present(state))
    if len(found) > 1:
        raise StateError(f"a node and an SAE are both '{name}'; write node/{name} or sae/{name}")
    if not found:
        names = sorted(identity.name for identity in (*known, *_always_present(state)))
        raise StateError(f"there is no node or SAE '{name}'; {suggest(name, names)}")
    return found[0]


def _called(name: str, identities: Iterable[Identity]) -> list[Identity]:
    return [each for each in identities if name in (each.name, "/".join(each))]


def _certified_saes(access: Path) -> Iterator[Identity]:
    """Also those that have since been taken out of the network file."""
    for path in access.glob("saes/*.pem"):
        with contextlib.suppress(ValueError):
            yield Identity("sae", holder_of(x509.load_pem_x509_certificate(path.read_bytes())).name)


def _title(identity: Identity) -> str:
    return f"{'SAE' if identity.role == 'sae' else 'node'} '{identity.name}'"
