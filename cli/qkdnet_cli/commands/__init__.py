"""The command line. Each command imports what it needs, so that `--help` stays quick."""

from typing import Annotated

import typer

from qkdnet_cli import qds, rekey, tunnel
from qkdnet_cli.commands import cert, key, measuring, planning, running
from qkdnet_cli.deploy import commands as deploy

app = typer.Typer(
    help="Emulate a quantum key distribution network. Its keys have no quantum security.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # loading Rich would double the time that --help takes
    pretty_exceptions_enable=False,  # Typer's tracebacks can show local variables, and so secrets
)
for group in (running, planning, measuring):
    app.add_typer(group.app)
app.add_typer(key.app, name="key")
app.add_typer(cert.app, name="cert")
app.add_typer(deploy.app, name="deploy")
app.add_typer(tunnel.app, name="tunnel")
app.add_typer(rekey.app, name="rekey")
app.add_typer(qds.app, name="qds")


def _print_version(asked: bool) -> None:
    if asked:
        from qkdnet_service.installation import version_of

        print(f"qkdnet {version_of('qkdnet')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass
