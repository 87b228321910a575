"""What the commands share: options, exit statuses, and errors as messages."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from qkdnet import Network

BAD_INPUT, REFUSED, INTERRUPTED = 2, 1, 130
DEFAULT_STATE, DEFAULT_PORT = Path(".qkdnet"), 8400

File = Annotated[Path, typer.Argument(help="A network file.", show_default=False)]
OptionalFile = Annotated[
    Path | None, typer.Argument(help="A network file. Without one: Alice and Bob, 25 km apart.")
]
State = Annotated[Path, typer.Option(help="The folder of credentials, pools and records.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_KME = "Its KME: a qkdnet network's, by --state, or any other, by the four --kme options"
KmeState = Annotated[
    Path, typer.Option("--state", help="A running network's state folder.", rich_help_panel=_KME)
]
KmeUrl = Annotated[str | None, typer.Option(metavar="URL", help="The KME.", rich_help_panel=_KME)]
KmeCert = Annotated[Path | None, typer.Option(help="The SAE's certificate.", rich_help_panel=_KME)]
KmeKey = Annotated[Path | None, typer.Option(help="Its private key.", rich_help_panel=_KME)]
KmeCa = Annotated[Path | None, typer.Option(help="The KME's CA.", rich_help_panel=_KME)]


def kme_connection(
    sae: str, state: Path, url: str | None, cert: Path | None, key: Path | None, ca: Path | None
) -> dict[str, Any]:
    """A key client's arguments."""
    from qkdnet._client.connection import checked_url
    from qkdnet.testing import RunningNetwork

    if not (url or cert or key or ca):
        return RunningNetwork(state).connection(sae)
    if not (url and cert and key and ca):
        raise typer.BadParameter("--kme, --kme-cert, --kme-key and --kme-ca go together")
    try:
        checked_url(url)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--kme") from None
    return {"url": url, "cert": cert, "key": key, "ca": ca}


def read_network(file: Path | None) -> "Network":
    from qkdnet import load_network
    from qkdnet._network.model import default_network

    with explaining():
        return load_network(file) if file else default_network()


@contextlib.contextmanager
def explaining(*kinds: type[Exception], status: int = BAD_INPUT) -> Iterator[None]:
    """Turns the errors that a user can mend into a message and an exit status."""
    from qkdnet import SettingsError
    from qkdnet._service.config import StateError

    kinds += (SettingsError, StateError, OSError)
    try:
        yield
    except kinds as error:
        said = (
            f"{error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else error
        )
        typer.echo(said, err=True)
        raise typer.Exit(status) from None


def as_text(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
