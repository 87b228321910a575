"""`qkdnet rekey`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qkdnet_cli.kme_options import KmeOptions
from qkdnet_cli.option_groups import option_groups
from qkdnet_cli.options import explaining
from qkdnet_cli.tunnel.addresses import parse_address
from qkdnet_cli.tunnel.ends import ADDRESS, Credentials, run_end

if TYPE_CHECKING:
    from qkdnet_apps.rekey.vpn import Vpn

app = typer.Typer(help="Keep a VPN's pre-shared key changing.", no_args_is_help=True)

_MEMORIES = Path("/run/qkdnet-rekey")
OwnSae = Annotated[str, typer.Option(help="This end's SAE.")]
PeerSae = Annotated[str, typer.Option(help="The other end's SAE.")]


@dataclass(frozen=True)
class DaemonOptions:
    to: Annotated[
        str | None, typer.Option(metavar=ADDRESS, help="The other daemon, outside the VPN.")
    ] = None
    listen: Annotated[
        str | None, typer.Option(metavar=ADDRESS, help="Or where to wait for it.")
    ] = None
    every: Annotated[
        float, typer.Option(min=0.2, max=86_400, metavar="SECONDS", help="The time between keys.")
    ] = 120
    missed_periods: Annotated[
        int, typer.Option(min=1, max=10_000, help="Traffic stops after so many without a new key.")
    ] = 3
    keep_last_key: Annotated[
        bool, typer.Option("--keep-last-key", help="Never stop traffic for want of a new key.")
    ] = False
    memory: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"What outlasts a restart. Default: in {_MEMORIES}."),
    ] = None


@app.command()
@option_groups(daemon=DaemonOptions, kme=KmeOptions)
def wireguard(
    daemon: DaemonOptions,
    kme: KmeOptions,
    interface: Annotated[str, typer.Option(help="The WireGuard interface, such as wg0.")],
    sae: OwnSae,
    peer: PeerSae,
    credentials: Credentials,
    public_key: Annotated[
        str | None, typer.Option(help="The other end's, if the interface has several peers.")
    ] = None,
) -> None:
    """Install each key as a WireGuard peer's pre-shared key."""
    from qkdnet_apps.rekey.wireguard import WireGuard

    if not re.fullmatch(r"(?a)(?!(all|interfaces)$)\w[\w=+.-]{0,14}", interface):
        raise typer.BadParameter(f"{interface!r} cannot name one", param_hint="--interface")
    _run(WireGuard(interface, public_key), daemon, kme, sae, peer, credentials)


@app.command()
@option_groups(daemon=DaemonOptions, kme=KmeOptions)
def strongswan(
    daemon: DaemonOptions,
    kme: KmeOptions,
    connection: Annotated[str, typer.Option(help="Its name in swanctl.conf.")],
    sae: OwnSae,
    peer: PeerSae,
    credentials: Credentials,
    vici: Annotated[Path, typer.Option(help="charon's socket.")] = Path("/var/run/charon.vici"),
) -> None:
    """Install each key as an IKEv2 connection's post-quantum pre-shared key (RFC 8784)."""
    from qkdnet_apps.rekey.strongswan import StrongSwan

    _run(StrongSwan(connection, vici), daemon, kme, sae, peer, credentials)


def _run(
    vpn: "Vpn", options: DaemonOptions, kme: KmeOptions, sae: str, peer: str, credentials: Path
) -> None:
    from qkdnet_apps.rekey.running import RekeySettings, run_daemon
    from qkdnet_core.settings.fields import slug

    if bool(options.to) == bool(options.listen):
        raise typer.BadParameter("give --listen at one end, and --to at the other")
    if not options.every > 0:
        raise typer.BadParameter("nan is not a time", param_hint="--every")
    address = parse_address(
        options.to or options.listen or "", "--to" if options.to else "--listen"
    )
    with explaining():
        connection = kme.connection(sae)
    settings = RekeySettings(
        bool(options.to),
        address,
        credentials,
        connection | {"repeat_seconds": 10.0},  # well within the time that the peer waits
        sae,
        peer,
        options.every,
        None if options.keep_last_key else options.missed_periods,
        options.memory or _MEMORIES / f"{slug(f'{vpn.name} {sae} {peer}')}.json",
    )
    run_end("rekey", run_daemon(vpn, settings))
