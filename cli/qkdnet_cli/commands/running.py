"""The commands that start a network, and those that change its state folder."""

from pathlib import Path
from typing import Annotated

import typer

from qkdnet_cli.options import (
    DEFAULT_PORT,
    DEFAULT_STATE,
    File,
    OptionalFile,
    State,
    explaining,
    read_network,
)
from qkdnet_cli.terminal import Terminal

app = typer.Typer()

Member = Annotated[str, typer.Argument(help="A node or an SAE.")]


@app.command()
def up(
    file: OptionalFile = None,
    state: State = DEFAULT_STATE,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The first of its ports. 0 picks free ones.")
    ] = DEFAULT_PORT,
    redis: Annotated[
        str | None, typer.Option(metavar="URL", help="Keep the pools in this Redis, not in SQLite.")
    ] = None,
    redis_password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Or set QKDNET_REDIS_PASSWORD.")
    ] = None,
    bind: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where the key APIs listen.")
    ] = "127.0.0.1",
) -> None:
    """Run a network as local processes, restarting any that die."""
    from qkdnet_cli.redis_password import redis_url

    with explaining():
        redis = redis_url(redis, redis_password_file)  # first, as it may start this process again
    from qkdnet_deploy.processes.supervisor import StartFailed
    from qkdnet_deploy.processes.up import run_network

    with explaining(StartFailed):
        run_network(read_network(file), state, port, bind, redis, Terminal())


@app.command()
def apply(
    file: File,
    state: State = DEFAULT_STATE,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the changes.")] = False,
) -> None:
    """Make a running network match a file: add, remove and change nodes, links and SAEs."""
    from qkdnet_deploy.changing.applying import apply_network
    from qkdnet_deploy.manager_client import ManagerError
    from qkdnet_deploy.processes.supervisor import StartFailed

    with explaining(StartFailed, ManagerError):
        apply_network(read_network(file), file, state, Terminal(), is_dry_run=dry_run)


@app.command()
def reset(
    node: Annotated[str, typer.Argument(help="The node's name.")], state: State = DEFAULT_STATE
) -> None:
    """Empty a node's pools. This is needed if its store is damaged."""
    from qkdnet_deploy.layout import effect
    from qkdnet_deploy.membership import request_reset

    with explaining():
        request_reset(state, node)
    when = effect(state, "It does so within a second if it runs, or else when it starts")
    print(f"{node} will empty its pools. {when}.")


@app.command()
def revoke(name: Member, state: State = DEFAULT_STATE) -> None:
    """Void a node's or an SAE's certificates, until `renew`."""
    from qkdnet_deploy import membership

    with explaining():
        print(membership.revoke(state, name))


@app.command()
def renew(
    name: Annotated[
        str, typer.Argument(help="A node, an SAE, or one of token, manager, channel and monitor.")
    ],
    state: State = DEFAULT_STATE,
) -> None:
    """Replace a credential. A node or an SAE that was revoked is admitted again."""
    from qkdnet_deploy import membership

    with explaining():
        print(membership.renew(state, name))


@app.command(hidden=True)
def provision(
    port: Annotated[int, typer.Option()],
    seen_as: Annotated[Path, typer.Option()],
    publish: Annotated[list[str] | None, typer.Option(metavar="NODE=PORT")] = None,
) -> None:
    """The Compose file's first step."""
    from qkdnet_deploy.containers.volumes import provision_containers

    node_ports = {node: int(number) for node, number in (p.split("=") for p in publish or ())}
    with explaining():
        print(provision_containers(port, node_ports, seen_as, Terminal()))
