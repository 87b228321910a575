"""`qkdnet qds`."""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qkdnet_cli import options
from qkdnet_cli.options import REFUSED, explaining

if TYPE_CHECKING:
    from qkdnet_apps.qds.keyring import Batch, Keyring
    from qkdnet_apps.qds.messaging import Message
    from qkdnet_apps.qds.scheme import Parameters

app = typer.Typer(
    help="Sign files with QKD keys, for two verifiers. In order: offer, swap, accept, sign, "
    "verify, forward.",
    no_args_is_help=True,
)

Home = Annotated[Path, typer.Option(help="This party's own folder of keys.")]
OwnSae = Annotated[str, typer.Option(help="This party's SAE.")]
BatchName = Annotated[str, typer.Argument(help="As `qds status` shows it.")]
Out = Annotated[Path, typer.Option(help="The file to write.")]
Signed = Annotated[Path, typer.Argument(help="The message. - is standard input.")]
SignatureFile = Annotated[Path | None, typer.Argument(help="Default: FILE.qds.")]

Preset = Annotated[str, typer.Option(help="strict, paper-128 or paper-256. The rest amend it.")]
KeyBytes = Annotated[int | None, typer.Option(help="QKD key for each signature and verifier.")]
Expanded = Annotated[int | None, typer.Option(help="Expand each key to this with SHAKE256.")]
BlockCount = Annotated[int | None, typer.Option(help="Blocks in each key, n.")]
Threshold = Annotated[int | None, typer.Option(help="The second verifier refuses from e bad ones.")]


@app.command()
def parameters(
    preset: Preset = "strict",
    key_bytes: KeyBytes = None,
    expanded_bytes: Expanded = None,
    blocks: BlockCount = None,
    threshold: Threshold = None,
) -> None:
    """Show what a parameter set costs, and its chance of repudiation."""
    print(_describe(_parameters(preset, key_bytes, expanded_bytes, blocks, threshold)))


@app.command()
def offer(
    home: Home,
    sae: OwnSae,
    verifiers: Annotated[tuple[str, str], typer.Option(metavar="SAE SAE", help="Their two SAEs.")],
    out: Out,
    count: Annotated[int, typer.Option(min=1, max=1000, help="How many signatures.")] = 1,
    preset: Preset = "strict",
    key_bytes: KeyBytes = None,
    expanded_bytes: Expanded = None,
    blocks: BlockCount = None,
    threshold: Threshold = None,
    state: options.KmeState = options.DEFAULT_STATE,
    kme: options.KmeUrl = None,
    kme_cert: options.KmeCert = None,
    kme_key: options.KmeKey = None,
    kme_ca: options.KmeCa = None,
) -> None:
    """The signer draws keys, and writes an offer to send to both verifiers."""
    from qkdnet import KeyClient
    from qkdnet_apps.qds.distribution import make_offer
    from qkdnet_apps.qds.documents import new_file

    chosen = _parameters(preset, key_bytes, expanded_bytes, blocks, threshold)
    with (
        _keyring(home, create=True) as keyring,
        KeyClient(**options.kme_connection(sae, state, kme, kme_cert, kme_key, kme_ca)) as client,
        new_file(out) as write,
    ):
        write(made := make_offer(keyring, client, sae, verifiers, chosen, count))
    print(f"Batch {made.batch} has {count} signing keys. {_describe(chosen)}")
    print(f"Send {out} to {' and '.join(verifiers)}, who each run `qds swap` on it.")


@app.command()
def swap(
    file: Annotated[Path, typer.Argument(help="The signer's offer.")],
    home: Home,
    sae: OwnSae,
    out: Out,
    state: options.KmeState = options.DEFAULT_STATE,
    kme: options.KmeUrl = None,
    kme_cert: options.KmeCert = None,
    kme_key: options.KmeKey = None,
    kme_ca: options.KmeCa = None,
) -> None:
    """A verifier fetches its keys, and seals a random half for the other verifier."""
    from qkdnet import KeyClient
    from qkdnet_apps.qds.distribution import make_swap
    from qkdnet_apps.qds.documents import Offer, new_file

    with (
        _keyring(home, create=True) as keyring,
        KeyClient(**options.kme_connection(sae, state, kme, kme_cert, kme_key, kme_ca)) as client,
        new_file(out) as write,
    ):
        write(make_swap(keyring, client, sae, taken := Offer.read(file)))
    (other,) = set(taken.verifiers) - {sae}
    print(f"Batch {taken.batch} is from {taken.signer}. {_describe(taken.parameters)}")
    print(f"Send {out} to {other}, and run `qds accept` on the one that {other} sends.")


@app.command()
def accept(
    file: Annotated[Path, typer.Argument(help="The other verifier's swap.")],
    home: Home,
    sae: OwnSae,
    state: options.KmeState = options.DEFAULT_STATE,
    kme: options.KmeUrl = None,
    kme_cert: options.KmeCert = None,
    kme_key: options.KmeKey = None,
    kme_ca: options.KmeCa = None,
) -> None:
    """A verifier takes in the other's half, which ends the distribution."""
    from qkdnet import KeyClient
    from qkdnet_apps.qds.distribution import accept_swap
    from qkdnet_apps.qds.documents import Swap

    with (
        _keyring(home) as keyring,
        KeyClient(**options.kme_connection(sae, state, kme, kme_cert, kme_key, kme_ca)) as client,
    ):
        taken = accept_swap(keyring, client, sae, Swap.read(file))
    print(f"Ready to verify {taken.count} signatures by {taken.signer}, batch {taken.batch}.")


@app.command()
def sign(
    file: Signed,
    home: Home,
    out: Annotated[Path | None, typer.Option(help="Default: FILE.qds.")] = None,
    key: Annotated[
        str | None, typer.Option(metavar="BATCH[:N]", help="Default: the oldest unused.")
    ] = None,
) -> None:
    """Sign a file, which uses up one key."""
    from qkdnet_apps.qds import messaging
    from qkdnet_apps.qds.documents import new_file

    named = re.fullmatch(r"(?:([0-9a-f]{12})(?::([1-9][0-9]{0,5}))?)?", (key or "").lower())
    if not named:
        raise typer.BadParameter(
            "write it as `qds status` does, with :N for one key", None, None, "--key"
        )
    out = _beside(file, out)
    with _keyring(home) as keyring, new_file(out) as write:
        number = int(named[2]) if named[2] else None
        write(signature := messaging.sign(keyring, _message(file), named[1], number))
    print(f"Signed with key {signature.key_name}. Send the file and {out} to a verifier.")


@app.command()
def verify(file: Signed, home: Home, signature: SignatureFile = None) -> None:
    """Check a signature, from the signer or forwarded. A refusal gives exit status 1."""
    from qkdnet_apps.qds import messaging
    from qkdnet_apps.qds.documents import Signature

    with _keyring(home) as keyring:
        claimed = Signature.read(_beside(file, signature))
        accepted = messaging.verify(keyring, _message(file), claimed)
    route = f", forwarded by {claimed.forwarded_by}" if claimed.forwarded_by else ""
    print(
        f"Accepted: signed by {accepted.batch.offer.signer} with key {claimed.key_name}{route}; "
        f"{accepted.bad_blocks} bad blocks."
    )


@app.command()
def forward(file: Signed, home: Home, out: Out, signature: SignatureFile = None) -> None:
    """Check a signature from the signer, and pass it on to the other verifier."""
    from qkdnet_apps.qds import messaging
    from qkdnet_apps.qds.documents import Signature, new_file

    with _keyring(home) as keyring, new_file(out) as write:
        claimed = Signature.read(_beside(file, signature))
        forwarded, batch = messaging.forward(keyring, _message(file), claimed)
        write(forwarded)
    print(f"Accepted: signed by {batch.offer.signer} with key {claimed.key_name}.")
    print(f"Send the file and {out} to {batch.other_verifier}.")


@app.command()
def status(home: Home) -> None:
    """List this party's batches, and the keys that are left."""
    with _keyring(home) as keyring, keyring.transaction():
        for batch in keyring.batches():
            made, slots = batch.offer, keyring.slots(batch.offer.batch).values()
            unused = f"{sum(not slot.message for slot in slots)} of {made.count} unused"
            if not (batch.is_signers or batch.has_both_halves):
                unused = f"awaits the swap from {batch.other_verifier}"
            print(f"{made.batch}  {made.signer} to {' and '.join(made.verifiers)}: {unused}")


@app.command()
def resend(batch: BatchName, home: Home, out: Out) -> None:
    """Write a batch's offer again."""
    from qkdnet_apps.qds.documents import new_file

    with _keyring(home) as keyring, keyring.transaction(), new_file(out) as write:
        write(_find(keyring, batch).offer)
    print(f"Wrote {out}")


@app.command()
def discard(batch: BatchName, home: Home) -> None:
    """Delete a batch's keys, as when its distribution was never finished."""
    with _keyring(home) as keyring, keyring.transaction():
        keyring.delete_batch(_find(keyring, batch).offer.batch)
    print(f"Batch {batch} is gone from {home}.")


def _find(keyring: "Keyring", name: str) -> "Batch":
    if not (batch := keyring.batch(name.lower())):
        raise typer.BadParameter(f"{keyring.home} has no batch {name}; see `qds status`")
    return batch


@contextlib.contextmanager
def _keyring(home: Path, *, create: bool = False) -> Iterator["Keyring"]:
    from qkdnet import BadRequest, KeyNotFound, KeyServiceError
    from qkdnet_apps.qds.errors import Refused
    from qkdnet_apps.qds.keyring import Keyring

    try:
        with explaining(), contextlib.closing(Keyring(home, create=create)) as keyring:
            yield keyring
    except (Refused, KeyServiceError) as error:
        who = "Refused" if isinstance(error, Refused) else "The KME gave no key"
        typer.echo(f"{who}: {error}.", err=True)
        is_bad_input = isinstance(error, BadRequest) and not isinstance(error, KeyNotFound)
        raise typer.Exit(options.BAD_INPUT if is_bad_input else REFUSED) from None


def _message(file: Path) -> "Message":
    from qkdnet_apps.qds.messaging import Message

    if file == Path("-"):
        return Message(sys.stdin.buffer)
    with file.open("rb") as opened:
        return Message(opened)


def _beside(file: Path, named: Path | None) -> Path:
    if file == Path("-") and not named:
        raise typer.BadParameter("with standard input, name the signature's file")
    return named or Path(f"{file}.qds")


def _parameters(preset: str, *amendments: int | None) -> "Parameters":
    from pydantic import ValidationError

    from qkdnet._network.problems import explain
    from qkdnet_apps.qds.scheme import Parameters

    names = ("key_bytes", "expanded_bytes", "blocks", "threshold")
    try:
        return Parameters.model_validate(dict(zip(names, amendments, strict=True), preset=preset))
    except ValidationError as error:
        problem = explain(error.errors())[0]
        option = f"--{problem.path[0]}".replace("_", "-")
        raise typer.BadParameter(problem.complaint, param_hint=option) from None


def _describe(chosen: "Parameters") -> str:
    chance = chosen.repudiation_probability
    weak = ", which is too few: lower --threshold" if chosen.forgery_bits < 128 else ""
    style = ".1%" if chance > 1e-3 else ".1e"
    return (
        f"A signature has {chosen.signature_bytes:,} bytes, and takes {8 * chosen.key_bytes:,} "
        f"bits of QKD key with each verifier: {chosen.blocks} blocks of {8 * chosen.block_bytes} "
        f"bits, refused from {chosen.threshold} bad ones when forwarded. A signer who tries to "
        f"repudiate succeeds with probability {chance:{style}}. "
        f"Forging takes about 2^{chosen.forgery_bits:.0f} hashes{weak}."
    )
