"""How an application is told where its KME is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from qkdnet_cli.options import DEFAULT_STATE


@dataclass(frozen=True)
class KmeOptions:
    state: Annotated[Path, typer.Option(help="Its KME's network, by its state folder.")] = (
        DEFAULT_STATE
    )
    kme: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Or any other KME, with the next options."),
    ] = None
    kme_cert: Annotated[Path | None, typer.Option(help="The SAE's certificate, or PKCS#12.")] = None
    kme_key: Annotated[Path | None, typer.Option(help="Its key, if that file lacks it.")] = None
    kme_ca: Annotated[Path | None, typer.Option(help="The KME's CA.")] = None
    kme_crl: Annotated[
        Path | None, typer.Option(help="That CA's CRL. Default: X.crl.pem, if it is beside X.pem.")
    ] = None
    kme_name: Annotated[
        str | None, typer.Option(help="A name in the KME's certificate. Default: the URL's host.")
    ] = None
    kme_password_file: Annotated[
        Path | None, typer.Option(help="Holds the password of the SAE's key.")
    ] = None

    @property
    def is_foreign(self) -> bool:
        return any((self.kme, self.kme_cert, self.kme_key, self.kme_ca, self.kme_password_file))

    def connection(self, sae: str) -> dict[str, Any]:
        """A key client's arguments."""
        from qkdnet_client.connection import checked_url
        from qkdnet_client.fetching import LAG_SECONDS
        from qkdnet_deploy.running import RunningNetwork
        from qkdnet_service.tls.files import read_password

        chosen = {"crl": self.kme_crl, "kme_name": self.kme_name, "lag_seconds": LAG_SECONDS}
        if not self.is_foreign:
            own = RunningNetwork(self.state).pinned_connection(sae)
            return own | {name: value for name, value in chosen.items() if value}
        if not (self.kme and self.kme_cert and self.kme_ca):
            raise typer.BadParameter("--kme, --kme-cert, --kme-key and --kme-ca go together")
        try:
            url = checked_url(self.kme)
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint="--kme") from None
        password = read_password(self.kme_password_file) if self.kme_password_file else None
        files = {"cert": self.kme_cert, "key": self.kme_key, "ca": self.kme_ca}
        return {"url": url, **files, "password": password, **chosen}
