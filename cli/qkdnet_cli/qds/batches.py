"""The commands that look after a party's batches."""

from typing import TYPE_CHECKING, Annotated

import typer

from qkdnet_cli.qds.home import Home, Out, opened_keyring

if TYPE_CHECKING:
    from qkdnet_apps.qds.keyring import Batch, Keyring

app = typer.Typer()

BatchName = Annotated[str, typer.Argument(help="As `qds status` shows it.")]


@app.command()
def status(home: Home) -> None:
    """List this party's batches, and the keys that are left."""
    with opened_keyring(home) as keyring, keyring.transaction():
        for batch in keyring.batches():
            made, slots = batch.offer, keyring.slots(batch.offer.batch).values()
            unused = f"{sum(not slot.message for slot in slots)} of {made.count} unused"
            if not (batch.is_signers or batch.has_both_halves):
                unused = f"awaits the swap from {batch.other_verifier}"
            if batch.is_signers and slots and keyring.marks.is_copy(made.batch):
                unused += ", held back because this home is a copy; see `qds adopt`"
            print(f"{made.batch}  {made.signer} to {' and '.join(made.verifiers)}: {unused}")


@app.command()
def resend(batch: BatchName, home: Home, out: Out) -> None:
    """Write a batch's offer again."""
    from qkdnet_apps.qds.documents import new_file

    with opened_keyring(home) as keyring, keyring.transaction(), new_file(out) as write:
        write(_find(keyring, batch).offer)
    print(f"Wrote {out}")


@app.command()
def discard(batch: BatchName, home: Home) -> None:
    """Delete a batch's keys. Do so if its distribution was never finished."""
    with opened_keyring(home) as keyring, keyring.transaction():
        keyring.delete_batch(_find(keyring, batch).offer.batch)
    print(f"Batch {batch} is gone from {home}.")


@app.command()
def adopt(
    batch: BatchName,
    home: Home,
    first_kept: Annotated[
        int, typer.Option("--from", min=1, metavar="N", help="Above every key that has signed.")
    ],
) -> None:
    """Let a signer's home that was moved or restored sign again. Earlier keys are deleted."""
    from qkdnet_apps.qds import messaging

    with opened_keyring(home) as keyring, keyring.transaction():
        messaging.adopt(keyring, _find(keyring, batch), first_kept)
        left = len(keyring.slots(batch.lower()))
    print(f"Batch {batch} signs from {home}, with {left} unused. Delete every other copy of it.")


def _find(keyring: "Keyring", name: str) -> "Batch":
    if not (batch := keyring.batch(name.lower())):
        raise typer.BadParameter(f"{keyring.home} has no batch {name}; see `qds status`")
    return batch
