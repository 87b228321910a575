"""`qkdnet cert`."""

from pathlib import Path
from typing import Annotated

import typer

from qkdnet_cli.options import DEFAULT_STATE, State, explaining

app = typer.Typer(help="Give a device of your own an SAE's certificate.", no_args_is_help=True)


@app.command()
def sign(
    request: Annotated[Path, typer.Argument(help="The device's request (CSR), in PEM or DER.")],
    sae: Annotated[str, typer.Option(help="The SAE that the device is to be.")],
    out: Annotated[Path, typer.Option(help="The certificate to write, in PEM.")],
    state: State = DEFAULT_STATE,
) -> None:
    """Sign a request, so that the device's key never leaves it."""
    from qkdnet_deploy.devices import sign_request

    with explaining():
        certificate = sign_request(state, request, sae, out)
    subject, end = certificate.subject.rfc4514_string(), certificate.not_valid_after_utc
    print(f"Wrote {out}, for {subject}. It is valid until {end:%Y-%m-%d}.")


@app.command()
def export(
    sae: Annotated[str, typer.Argument(help="The SAE.")],
    p12: Annotated[Path, typer.Option(metavar="FILE", help="The PKCS#12 file to write.")],
    password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds a password to encrypt it with.")
    ] = None,
    legacy: Annotated[
        bool, typer.Option("--legacy", help="Encrypt with 3DES, for devices that cannot read AES.")
    ] = False,
    state: State = DEFAULT_STATE,
) -> None:
    """Write an SAE's certificate, its key and the CA as one PKCS#12 file."""
    from qkdnet_deploy.devices import export_pkcs12
    from qkdnet_service.tls.files import read_password

    if legacy and not password_file:
        raise typer.BadParameter("--legacy needs --password-file")
    with explaining():
        password = read_password(password_file) if password_file else b""
        if password_file and not password:
            raise OSError(f"{password_file} holds no password")
        export_pkcs12(state, sae, p12, password, is_legacy=legacy)
    caution = "" if password else " It has no password, so keep it as you would the key."
    print(f"Wrote {p12}.{caution}")
