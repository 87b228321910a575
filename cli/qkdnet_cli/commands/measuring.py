"""The commands that measure a network and write a report."""

from pathlib import Path
from typing import Annotated

import typer

from qkdnet_cli.options import (
    DEFAULT_STATE,
    INTERRUPTED,
    REFUSED,
    VOID,
    State,
    explaining,
    read_network,
)
from qkdnet_cli.terminal import Terminal
from qkdnet_service import interrupts

app = typer.Typer()

Out = Annotated[Path, typer.Option(help="The folder for the results and the report.")]


@app.command()
def experiment(
    name: Annotated[
        str,
        typer.Argument(
            help="pq-auth, mono-auth, auth-period, signatures, hybrid-tls, qds, distance, "
            "attacks, or a file."
        ),
    ],
    out: Out,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer samples, within a minute.")] = False,
    network: Annotated[
        Path | None, typer.Option(help="Start this network file. Default: Alice and Bob.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(help="Use the live network that has this state folder.")
    ] = None,
    link: Annotated[str | None, typer.Option(help="The link's id. Default: the first.")] = None,
) -> None:
    """Run an experiment. It writes a report, its figures, and the results as CSV and JSON."""
    from qkdnet_cli.progress import samples_bar
    from qkdnet_lab.experiments.remote import run_experiment

    if network and state:
        raise typer.BadParameter("pass either --network or --state")
    interrupts.raise_once()
    with explaining(), samples_bar() as bar:
        run = run_experiment(
            name, state or read_network(network), link, quick, out, Terminal(), bar
        )
    note = f": {run.message}" if run.message else ""
    where = f"See {out / 'report.html'}" if (out / "report.html").exists() else "Nothing was saved."
    typer.echo(f"{run.state.capitalize()}{note}. {where}", err=run.state != "finished")
    raise typer.Exit({"finished": 0, "cancelled": INTERRUPTED}.get(run.state, REFUSED))


@app.command()
def scenario(
    file: Annotated[Path, typer.Argument(help="A scenario file.", show_default=False)],
    out: Out,
    network: Annotated[Path | None, typer.Option(help="Start this network file for it.")] = None,
    state: Annotated[
        Path | None, typer.Option(help="Or use this live network. Default: .qkdnet")
    ] = None,
    virtual: Annotated[
        bool, typer.Option("--virtual", help="Run --network in this process, on a virtual clock.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**63 - 1, help="Of a virtual run. Default: 0.")
    ] = None,
) -> None:
    """Rehearse a timeline of faults and load. It writes a report and the results."""
    from qkdnet_lab.reports.scenario import notices, summary
    from qkdnet_lab.scenarios.running import run_scenario, run_virtual_scenario
    from qkdnet_lab.scenarios.stage import StageFailed

    if network and state:
        raise typer.BadParameter("pass either --network or --state")
    if virtual and not network:
        raise typer.BadParameter("--virtual needs --network")
    if seed is not None and not virtual:
        raise typer.BadParameter("--seed needs --virtual, since a live network's keys are served")
    interrupts.raise_once()
    with explaining(StageFailed):
        if virtual:
            run = run_virtual_scenario(file, read_network(network), seed or 0, out, Terminal())
        else:
            where = read_network(network) if network else state or DEFAULT_STATE
            run = run_scenario(file, where, out, Terminal())
    print(f"{summary(run)} See {out / 'report.html'}")
    for notice in notices(run):
        typer.echo(notice, err=True)
    if run.violations or any(event.problem for event in run.events):
        raise typer.Exit(REFUSED)
    if not run.complete:
        raise typer.Exit(INTERRUPTED)
    raise typer.Exit(VOID if run.void else REFUSED if run.shortfalls else 0)


@app.command()
def records(
    out: Annotated[Path, typer.Option(help="A new file, ending in .csv or .jsonl.")],
    state: State = DEFAULT_STATE,
    link: Annotated[str | None, typer.Option(help="A link's id. Default: all links.")] = None,
) -> None:
    """Export the record of every round, from a running or a stopped network."""
    from qkdnet_manager.export import export_records

    with explaining():
        count = export_records(state, link, out)
    print(f"Wrote the records of {count:,} round{'s' * (count != 1)} to {out}")
