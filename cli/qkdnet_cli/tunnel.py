"""`qkdnet tunnel`."""

import contextlib
import enum
import re
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qkdnet_cli import options
from qkdnet_cli.options import explaining

if TYPE_CHECKING:
    from qkdnet import AsyncKeyClient
    from qkdnet_apps.tunnel.sockets import Address

app = typer.Typer(
    help="Carry a TCP service over TLS 1.3, keyed by ML-KEM and QKD.", no_args_is_help=True
)


class Mode(enum.Enum):
    HYBRID = "hybrid"
    POST_QUANTUM = "post-quantum"
    CLASSICAL = "classical"


class Combiner(enum.Enum):
    CONCATENATION = "concatenation"
    XOR = "xor"


class Policy(enum.Enum):
    REFUSE = "refuse"
    POST_QUANTUM = "post-quantum"


_ADDRESS = "[HOST:]PORT"
Listen = Annotated[str, typer.Option(metavar=_ADDRESS, help="Where to listen. 0 picks a port.")]
Credentials = Annotated[Path, typer.Option(help="The folder from `tunnel credentials`.")]
ChosenMode = Annotated[Mode, typer.Option(case_sensitive=False, help="The key exchange.")]
OwnSae = Annotated[str | None, typer.Option(help="This end's SAE. Hybrid mode needs it.")]
WhenEmpty = Annotated[
    Policy, typer.Option(case_sensitive=False, help="What to do when there is no QKD key.")
]
Metrics = Annotated[str | None, typer.Option(metavar=_ADDRESS, help="Serve Prometheus metrics.")]


@app.command("credentials")
def make_credentials(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")],
    host: Annotated[
        list[str] | None, typer.Option(help="A name or address of the server, beside loopback.")
    ] = None,
    scheme: Annotated[str, typer.Option(help="The signature scheme.")] = "ml-dsa-65",
) -> None:
    """Make a CA, and a certificate for each end."""
    from qkdnet._network.fields import suggest
    from qkdnet_apps.tunnel.credentials import SCHEMES, write_new

    if (scheme := scheme.lower()) not in SCHEMES:
        raise typer.BadParameter(suggest(scheme, SCHEMES), param_hint="--scheme")
    with explaining():
        write_new(folder, scheme, [_host(name, "--host") for name in host or ()])
    print(f"Wrote ca.pem, server.pem, server.key, client.pem and client.key in {folder}")


@app.command()
def server(
    listen: Listen,
    to: Annotated[str, typer.Option(metavar=_ADDRESS, help="The service to carry.")],
    credentials: Credentials,
    mode: ChosenMode = Mode.HYBRID,
    sae: OwnSae = None,
    peer: Annotated[list[str] | None, typer.Option(help="A client's SAE. May be repeated.")] = None,
    when_empty: WhenEmpty = Policy.REFUSE,
    anonymous_clients: Annotated[
        bool, typer.Option("--anonymous-clients", help="Ask clients for no certificate.")
    ] = False,
    metrics: Metrics = None,
    state: options.KmeState = options.DEFAULT_STATE,
    kme: options.KmeUrl = None,
    kme_cert: options.KmeCert = None,
    kme_key: options.KmeKey = None,
    kme_ca: options.KmeCa = None,
) -> None:
    """Accept tunnel connections, and pass each to the service."""
    from qkdnet import AsyncKeyClient
    from qkdnet_apps.tunnel import modes
    from qkdnet_apps.tunnel.acceptor import Acceptor
    from qkdnet_apps.tunnel.credentials import load
    from qkdnet_apps.tunnel.listening import listen as run
    from qkdnet_apps.tunnel.server import Server

    async def serve() -> None:
        async with contextlib.AsyncExitStack() as held:
            keys = None
            if _is_hybrid(mode, sae, peer) and sae:
                connection = options.kme_connection(sae, state, kme, kme_cert, kme_key, kme_ca)
                keys = await held.enter_async_context(AsyncKeyClient(**connection))
                await _check_peers(keys, peer or [])
            accepted: list[modes.Mode] = [mode.value]
            if keys and when_empty == Policy.POST_QUANTUM:
                accepted.append("post-quantum")
            own = load(credentials, "server", mode.value)
            acceptor = Acceptor(own, tuple(accepted), keys, peer or (), anonymous_clients)
            await run(Server(acceptor, _address(to, "--to")), *_ports(listen, metrics))

    _run("tunnel server", serve())


@app.command()
def client(
    listen: Listen,
    to: Annotated[str, typer.Option(metavar=_ADDRESS, help="The tunnel's server.")],
    credentials: Credentials,
    mode: ChosenMode = Mode.HYBRID,
    sae: OwnSae = None,
    peer: Annotated[str | None, typer.Option(help="The server's SAE.")] = None,
    combiner: Annotated[
        Combiner, typer.Option(case_sensitive=False, help="How the two secrets become one.")
    ] = Combiner.CONCATENATION,
    when_empty: WhenEmpty = Policy.REFUSE,
    rekey_megabytes: Annotated[
        float, typer.Option(min=0.01, max=300_000, help="The most each way under one key.")
    ] = 1000,
    rekey_seconds: Annotated[
        float, typer.Option(min=0.1, max=1e7, help="The life of a session.")
    ] = 600,
    keys_per_second: Annotated[
        float, typer.Option(min=0.001, max=1e6, help="The fastest that it draws QKD keys.")
    ] = 50,
    prefetch: Annotated[
        bool, typer.Option(help="Keep the next handshake's key in hand at both ends.")
    ] = True,
    server_name: Annotated[
        str | None, typer.Option(help="The name in the server's certificate. Default: its host.")
    ] = None,
    metrics: Metrics = None,
    state: options.KmeState = options.DEFAULT_STATE,
    kme: options.KmeUrl = None,
    kme_cert: options.KmeCert = None,
    kme_key: options.KmeKey = None,
    kme_ca: options.KmeCa = None,
) -> None:
    """Accept plain connections, and carry each to the tunnel's server."""
    from qkdnet import AsyncKeyClient
    from qkdnet_apps.tunnel.client import Client
    from qkdnet_apps.tunnel.credentials import load
    from qkdnet_apps.tunnel.dialler import Dialler
    from qkdnet_apps.tunnel.listening import listen as run
    from qkdnet_apps.tunnel.supply import KeySupply

    async def serve() -> None:
        address, supply = _address(to, "--to"), None
        name = _host(server_name or address.host, "--server-name")
        async with contextlib.AsyncExitStack() as held:
            if _is_hybrid(mode, sae, peer) and sae and peer:
                connection = options.kme_connection(sae, state, kme, kme_cert, kme_key, kme_ca)
                keys = await held.enter_async_context(AsyncKeyClient(**connection))
                await _check_peers(keys, [peer])
                supply = KeySupply(
                    keys,
                    sae,
                    peer,
                    keys_per_second=keys_per_second,
                    may_fall_back=when_empty != Policy.REFUSE,
                    prefetch=prefetch,
                )
            own = load(credentials, "client", mode.value)
            dialler = Dialler(address, name, own, mode.value, combiner.value, supply)
            end = Client(dialler, round(1e6 * rekey_megabytes), rekey_seconds)
            await run(end, *_ports(listen, metrics))

    if not rekey_megabytes + rekey_seconds + keys_per_second > 0:
        raise typer.BadParameter("nan is not a limit")
    _run("tunnel client", serve())


def _run(name: str, work: Coroutine[Any, Any, None]) -> None:
    import uvloop

    from qkdnet._service.logs import start_logging

    start_logging(name)
    with explaining():
        uvloop.run(work)


async def _check_peers(keys: "AsyncKeyClient", peers: list[str]) -> None:
    """A wrong name stops it now. A KME that is only away may come back."""
    from qkdnet import BadRequest, KeyServiceError, NotAuthorised

    for peer in peers:
        with contextlib.suppress(KeyServiceError), explaining(BadRequest, NotAuthorised):
            await keys.status(peer)


def _is_hybrid(mode: Mode, sae: str | None, peer: object) -> bool:
    if mode == Mode.HYBRID and not (sae and peer):
        raise typer.BadParameter("hybrid mode needs --sae and --peer")
    if sae and len(sae.encode()) > 200:
        raise typer.BadParameter("a hello has room for 200 bytes of it", param_hint="--sae")
    return mode == Mode.HYBRID


def _ports(listen: str, metrics: str | None) -> tuple["Address", "Address | None"]:
    return _address(listen, "--listen"), _address(metrics, "--metrics") if metrics else None


def _address(text: str, option: str) -> "Address":
    from qkdnet_apps.tunnel.sockets import Address

    host, _, port = text.strip().rpartition(":")
    lowest = 1 if option == "--to" else 0
    if not (re.fullmatch(r"[0-9]{1,5}", port) and lowest <= int(port) < 65536):
        raise typer.BadParameter(f"{text!r} is not PORT or HOST:PORT", param_hint=option)
    return Address(_host(host.strip("[]") or "127.0.0.1", option), int(port))


def _host(name: str, option: str) -> str:
    import ipaddress

    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(name))
    if not re.fullmatch(r"(?a)(\w([\w-]{0,61}\w)?\.)*(?!\d+$)\w([\w-]{0,61}\w)?", name):
        raise typer.BadParameter(f"{name!r} is not a host name or an address", param_hint=option)
    return name
