"""The command line. Each command imports what it needs, so that `--help` stays quick."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qkdnet_cli import qds, tunnel
from qkdnet_cli.deploy import commands as deploy
from qkdnet_cli.options import (
    DEFAULT_PORT,
    DEFAULT_STATE,
    INTERRUPTED,
    REFUSED,
    AsJson,
    File,
    OptionalFile,
    State,
    as_text,
    explaining,
    read_network,
)

if TYPE_CHECKING:
    from qkdnet_cli.keys import SaePair

app = typer.Typer(
    help="Emulate a quantum key distribution network. Its keys have no quantum security.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Typer's tracebacks can show local variables, and so secrets
)
key = typer.Typer(help="Call a running network's ETSI GS QKD 014 API.", no_args_is_help=True)
app.add_typer(key, name="key")
app.add_typer(deploy.app, name="deploy")
app.add_typer(tunnel.app, name="tunnel")
app.add_typer(qds.app, name="qds")

At = Annotated[
    float, typer.Option(min=0, max=1e9, metavar="SECONDS", help="The moment, if the link changes.")
]
Member = Annotated[str, typer.Argument(help="A node or an SAE.")]
Master = Annotated[str | None, typer.Option(help="The SAE that draws keys. Default: the first.")]
Slave = Annotated[
    str | None, typer.Option(help="The SAE that fetches by ID. Default: one across a link.")
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"qkdnet {version('qkdnet')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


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
    bind: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where the key APIs listen.")
    ] = "127.0.0.1",
    with_stdin: Annotated[bool, typer.Option("--exit-with-stdin", hidden=True)] = False,
) -> None:
    """Run a network as local processes, restarting any that die."""
    from qkdnet._service.lifeline import exit_with_stdin
    from qkdnet_cli.supervisor import StartFailed
    from qkdnet_cli.up import run_network

    if with_stdin:
        exit_with_stdin()
    with explaining(StartFailed):
        run_network(read_network(file), state, port, bind, redis)


@app.command()
def check(file: File, as_json: AsJson = False) -> None:
    """Validate a network file. With --json, print it with every default filled in."""
    from qkdnet_cli.reports import describe_network, filled_in

    network = read_network(file)
    print(
        as_text(filled_in(network)) if as_json else f"{file} is valid.\n{describe_network(network)}"
    )


@app.command()
def simulate(
    file: OptionalFile = None,
    seed: Annotated[int | None, typer.Option(help="Makes the round repeatable.")] = None,
    at: At = 0.0,
    as_json: AsJson = False,
) -> None:
    """Run one round of the first link in this process, and print its record."""
    from qkdnet._planning import simulation
    from qkdnet_cli.reports import describe_round

    result = simulation.simulate(read_network(file).links[0], seed, at_seconds=at)
    fields = result.record.model_dump(mode="json") | {"keys_match": result.keys_match}
    print(as_text(fields) if as_json else describe_round(result.record, result.keys_match))


@app.command()
def model(
    file: OptionalFile = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="SETTING=VALUE", help="As in device.preset=gys. Repeatable."),
    ] = None,
    efficiency: Annotated[
        float | None, typer.Option(help="Of error correction, with 1 the Shannon limit.")
    ] = None,
    at: At = 0.0,
    as_json: AsJson = False,
) -> None:
    """Give each link's expected key rate, reach and best settings, from the formulas."""
    from qkdnet_cli.modelling import describe_forecast, forecasts

    with explaining():
        found = forecasts(read_network(file), changes or [], efficiency, at)
    print(as_text(found) if as_json else "\n\n".join(map(describe_forecast, found)))


@app.command()
def experiment(
    name: Annotated[
        str,
        typer.Argument(
            help="pq-auth, mono-auth, auth-period, signatures, hybrid-tls, qds, distance, "
            "attacks, or a file."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results and the report.")],
    quick: Annotated[bool, typer.Option("--quick", help="Fewer samples, within a minute.")] = False,
    network: Annotated[
        Path | None, typer.Option(help="Start this network file. Default: Alice and Bob.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(help="Use the live network that has this state folder.")
    ] = None,
    link: Annotated[str | None, typer.Option(help="The link's id. Default: the first.")] = None,
) -> None:
    """Run an experiment, and write results.json, results.csv and report.html."""
    from qkdnet_cli.experiment import conduct

    if network and state:
        raise typer.BadParameter("pass either --network or --state")
    with explaining():
        run = conduct(name, state or read_network(network), link, quick, out)
    note = f": {run.message}" if run.message else ""
    where = f"See {out / 'report.html'}" if (out / "report.html").exists() else "Nothing was saved."
    typer.echo(f"{run.state.capitalize()}{note}. {where}", err=run.state != "finished")
    raise typer.Exit({"finished": 0, "cancelled": INTERRUPTED}.get(run.state, REFUSED))


@app.command()
def scenario(
    file: Annotated[Path, typer.Argument(help="A scenario file.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder for the results and the report.")],
    network: Annotated[Path | None, typer.Option(help="Start this network file for it.")] = None,
    state: Annotated[
        Path | None, typer.Option(help="Or use this live network. Default: .qkdnet")
    ] = None,
) -> None:
    """Rehearse a timeline of faults and load, and write results.json and report.html."""
    from qkdnet_cli.scenarios.command import rehearse
    from qkdnet_cli.scenarios.report import summary

    if network and state:
        raise typer.BadParameter("pass either --network or --state")
    with explaining():
        run = rehearse(file, read_network(network) if network else state or DEFAULT_STATE, out)
    print(f"{summary(run)} See {out / 'report.html'}")
    failed = run.violations or any(event.problem for event in run.events)
    raise typer.Exit(REFUSED if failed else 0 if run.complete else INTERRUPTED)


@app.command()
def reset(
    node: Annotated[str, typer.Argument(help="The node's name.")], state: State = DEFAULT_STATE
) -> None:
    """Empty a node's pools and start them anew, as is needed after restoring its store."""
    from qkdnet._service.config import StateError
    from qkdnet_cli.layout import effect, node_folder

    with explaining():
        folder = node_folder(state, node)
        if not folder.config.exists():
            raise StateError(
                f"{state} has no node '{node}'; check the name and --state. For containers: "
                "docker compose run --rm provision qkdnet reset NODE --state /state"
            )
        folder.request_reset()
    when = effect(state, "It does so within a second if it runs, or else when it starts")
    print(f"{node} will empty its pools. {when}.")


@app.command()
def revoke(name: Member, state: State = DEFAULT_STATE) -> None:
    """Void a node's or an SAE's certificates, until `renew`."""
    from qkdnet_cli import membership

    with explaining():
        print(membership.revoke(state, name))


@app.command()
def renew(name: Member, state: State = DEFAULT_STATE) -> None:
    """Give a node or an SAE new certificates, and admit it again if it was revoked."""
    from qkdnet_cli import membership

    with explaining():
        print(membership.renew(state, name))


@key.command()
def status(master: Master = None, slave: Slave = None, state: State = DEFAULT_STATE) -> None:
    """Show how many keys the master can draw."""
    with _sae_pair(state, master, slave) as pair:
        print(as_text(pair.status()))


@key.command()
def get(
    master: Master = None,
    slave: Slave = None,
    number: Annotated[int, typer.Option(help="How many keys.")] = 1,
    size: Annotated[int, typer.Option(help="Bits per key.")] = 256,
    state: State = DEFAULT_STATE,
) -> None:
    """Draw new keys at the master's node."""
    with _sae_pair(state, master, slave) as pair:
        print(as_text(pair.get(number, size)))


@key.command()
def fetch(
    key_ids: Annotated[list[str], typer.Argument(metavar="KEY_ID...")],
    master: Master = None,
    slave: Slave = None,
    state: State = DEFAULT_STATE,
) -> None:
    """Fetch keys by ID at the slave's node. Each can be fetched once."""
    with _sae_pair(state, master, slave) as pair:
        print(as_text(pair.fetch(key_ids)))


@app.command(hidden=True)
def provision(
    port: Annotated[int, typer.Option()], seen_as: Annotated[Path, typer.Option()]
) -> None:
    """The Compose file's first step."""
    from qkdnet_cli.deploy.containers import provision_containers

    with explaining():
        print(provision_containers(port, seen_as))


@contextlib.contextmanager
def _sae_pair(state: Path, master: str | None, slave: str | None) -> Iterator["SaePair"]:
    from qkdnet import KeyServiceError
    from qkdnet_cli.keys import SaePair

    with explaining(KeyServiceError, status=REFUSED), explaining():
        yield SaePair(state, master, slave)
