"""The network's ML-DSA root, which enrols nodes and revokes nodes and SAEs."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from qkdnet_core.auth import trust
from qkdnet_core.auth.credentials import generate_key_pair
from qkdnet_core.auth.methods import AuthenticationError
from qkdnet_core.auth.trust import Membership, Revocations
from qkdnet_service.config import (
    Enrolment,
    NodeKeys,
    RevocationsFile,
    ServiceFolder,
    StateError,
    StoredFile,
)
from qkdnet_service.files import locked
from qkdnet_service.tls.certificates import CERTIFICATE_LIFE, RENEW_WITHIN
from qkdnet_service.tls.identity import Identity, generation_at


class _RootFile(StoredFile):
    secret_key: bytes
    public_key: bytes
    revocations: bytes


class Root:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "root.json"
        if not self._path.exists():
            secret, public = generate_key_pair(trust.ROOT_METHOD)
            nobody = trust.signed(Revocations(), trust.ROOT_METHOD, secret)
            _RootFile(secret_key=secret, public_key=public, revocations=nobody).save(self._path)
        self._load()

    def generation(self, identity: Identity) -> int:
        """One who is barred stays in a void generation, so that no start undoes a revocation."""
        return self.revocations.generation(*identity) - self.revocations.bars(*identity)

    @contextlib.contextmanager
    def at_rest(self) -> Iterator[Revocations]:
        """The newest list, which no other command changes meanwhile."""
        with locked(self._path.parent):
            yield self._load()

    def catch_up(self, folders: Iterable[ServiceFolder]) -> None:
        """The root may be an old copy, and the services may hold a list that it signed later."""
        with self.at_rest():
            for folder in folders:
                with contextlib.suppress(StateError, AuthenticationError):  # `tell` replaces it
                    signed = RevocationsFile.load(folder.revocations).signed
                    if trust.unverified(signed, Revocations).serial > self.revocations.serial:
                        key = self._stored.public_key
                        self._publish(trust.verified(signed, Revocations, trust.ROOT_METHOD, key))

    def void(self, identities: Iterable[Identity], *, bar: bool = False) -> None:
        """Their credentials so far. Those who are barred get no valid ones until readmitted."""
        with self.at_rest() as now:
            later = {trust.holder(*each): self._next_generation(each) for each in identities}
            barred = now.barred.union(later) if bar else now.barred
            self._publish(Revocations(now.serial + 1, now.generations | later, barred))

    def revoke(self, identity: Identity) -> None:
        self.void([identity], bar=True)

    def readmit(self, identity: Identity) -> None:
        with self.at_rest() as now:
            if now.bars(*identity):
                barred = now.barred - {trust.holder(*identity)}
                self._publish(Revocations(now.serial + 1, now.generations, barred))

    def tell(self, folder: ServiceFolder) -> None:
        """The newest list, since another command may have told a later one than ours."""
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(folder.path):
            self._load()
            RevocationsFile(signed=self._stored.revocations).save(folder.revocations)

    def enrol(
        self,
        folder: ServiceFolder,
        name: str,
        keys: NodeKeys,
        saes: tuple[str, ...],
        skip_sae: str | None,
        *,
        afresh: bool = False,
    ) -> None:
        """Leaves a certificate alone if it is still right."""
        membership = Membership(
            name=name,
            serial=time.time_ns(),
            generation=self.generation(Identity("node", name)),
            expires=time.time() + CERTIFICATE_LIFE.total_seconds(),
            saes=saes,
            skip_sae=skip_sae,
            identity_key=keys.public_keys[trust.IDENTITY_METHOD],
            public_keys_digest=trust.digest_of(keys.public_keys),
        )
        if folder.enrolment.exists():
            enrolment = Enrolment.load(folder.enrolment)
            held = trust.unverified(enrolment.membership, Membership)
            as_held = msgspec.structs.replace(membership, serial=held.serial, expires=held.expires)
            lasts = held.expires > time.time() + RENEW_WITHIN.total_seconds()
            if (
                (as_held, enrolment.root_key) == (held, self._stored.public_key)
                and lasts
                and not afresh
            ):
                return
            serial = max(membership.serial, held.serial + 1)
            membership = msgspec.structs.replace(membership, serial=serial)
        certificate = trust.signed(membership, trust.ROOT_METHOD, self._stored.secret_key)
        Enrolment(root_key=self._stored.public_key, membership=certificate).save(folder.enrolment)

    def _next_generation(self, identity: Identity) -> int:
        """By the clock, since a folder that is put back would count through used ones again."""
        return max(self.generation(identity) + 1, generation_at(time.time()))

    def _load(self) -> Revocations:
        self._stored = _RootFile.load(self._path)
        self.revocations = trust.unverified(self._stored.revocations, Revocations)
        return self.revocations

    def _publish(self, revocations: Revocations) -> None:
        self.revocations = revocations
        self._stored.revocations = trust.signed(
            revocations, trust.ROOT_METHOD, self._stored.secret_key
        )
        self._stored.save(self._path)
