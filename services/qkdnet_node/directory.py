"""Who is in the network, as far as the root's signatures tell this node."""

import contextlib
import logging

from qkdnet_core.auth import trust
from qkdnet_core.auth.methods import AuthenticationError
from qkdnet_core.auth.trust import Membership, Revocations
from qkdnet_service.config import (
    Enrolment,
    Homes,
    NewerFormat,
    NodeConfig,
    RevocationsFile,
    ServiceFolder,
    StateError,
)
from qkdnet_service.config.stored import PROVISION_AGAIN
from qkdnet_service.files import locked
from qkdnet_service.runtime import Clock
from qkdnet_service.tls.identity import demonstration_sae


class Directory:
    """`homes` starts as provisioned. What certificates add is stored, since a slave must be able to
    fetch after a restart though no other node can be reached.
    """

    def __init__(self, folder: ServiceFolder, config: NodeConfig, time_of_day: Clock) -> None:
        self._time_of_day = time_of_day
        self._folder, enrolment = folder, Enrolment.load(folder.enrolment)
        self._root_key, self.own_certificate = enrolment.root_key, enrolment.membership
        self.homes = Homes.load(folder.homes) if folder.homes.exists() else config.homes
        self._provisioned_nodes = len({*config.homes.saes.values()})
        self.members: dict[str, Membership] = {}
        self.certificates: dict[str, bytes] = {}
        self.revocations, self.signed_revocations = Revocations(serial=-1), b""
        self._take_stored()  # with none in hand it writes nothing, so it needs no lock
        self._own = trust.unverified(self.own_certificate, Membership)
        self._enter(self._own, self.own_certificate)

    @property
    def own_saes(self) -> tuple[str, ...]:
        return self._own.saes

    @property
    def node_count(self) -> int:
        """From the start, though most certificates have yet to come."""
        return max(len(self.members), self._provisioned_nodes)

    def take_provisioning(self, config: NodeConfig) -> bool:
        """False if the node has new keys, which only a new start can take up."""
        enrolment = Enrolment.load(self._folder.enrolment)
        own = trust.unverified(enrolment.membership, Membership)
        if (enrolment.root_key, own.generation, own.public_keys_digest) != (
            self._root_key,
            self._own.generation,
            self._own.public_keys_digest,
        ):
            return False
        self._folder.homes.unlink(missing_ok=True)
        self.homes, self._own, self.own_certificate = config.homes, own, enrolment.membership
        self._enter(own, self.own_certificate)
        return True

    def is_revoked(self, node: str) -> bool:
        return self.revocations.bars("node", node)

    @property
    def nodes_revoked(self) -> int:
        """A figure that rises each time that this happens."""
        generations = self.revocations.generations.items()
        return sum(count for holder, count in generations if holder.startswith("node/"))

    def member(self, node: str) -> Membership:
        if not (member := self.members.get(node)):
            raise AuthenticationError(f"the certificate of '{node[:64]}' is not known here yet")
        self._check_standing(member)
        return member

    def admit(self, certificate: bytes) -> Membership:
        """Returns the newest certificate that is known for its holder, which may be another."""
        offered = trust.unverified(certificate, Membership)
        known = self.members.get(offered.name)
        if not known or offered.serial > known.serial:
            trust.verified(certificate, Membership, trust.ROOT_METHOD, self._root_key)
            self._check_standing(offered)
            self._enter(offered, certificate)
        return self.member(offered.name)

    def adopt(self, signed_revocations: bytes) -> None:
        """A neighbour's list must not replace a later one that the root has just stored."""
        if self._take(signed_revocations):
            with locked(self._folder.path):
                self._take_stored()
                self._store_revocations()

    def reread_revocations(self) -> None:
        with contextlib.suppress(StateError):
            if RevocationsFile.load(self._folder.revocations).signed == self.signed_revocations:
                return
        with locked(self._folder.path):
            self._take_stored()

    def _take_stored(self) -> None:
        path = self._folder.revocations
        try:
            self._take(RevocationsFile.load(path).signed)
        except NewerFormat:
            raise
        except (StateError, AuthenticationError):
            if not self.signed_revocations:
                raise StateError(f"{path} is missing or damaged; {PROVISION_AGAIN}") from None
            logging.warning("%s was missing or damaged, and is written again", path)
            self._store_revocations()

    def _store_revocations(self) -> None:
        RevocationsFile(signed=self.signed_revocations).save(self._folder.revocations)

    def _take(self, signed_revocations: bytes) -> bool:
        if trust.unverified(signed_revocations, Revocations).serial <= self.revocations.serial:
            return False
        self.revocations = trust.verified(
            signed_revocations, Revocations, trust.ROOT_METHOD, self._root_key
        )
        self.signed_revocations = signed_revocations
        if self.revocations.serial:
            logging.info("revoked: %s", ", ".join(sorted(self.revocations.barred)) or "nobody")
        return True

    def _check_standing(self, member: Membership) -> None:
        if self.revocations.voids("node", member.name, member.generation):
            raise AuthenticationError(f"node '{member.name}' is revoked")
        if member.expires < self._time_of_day():
            raise AuthenticationError(f"the certificate of '{member.name}' has expired; renew it")

    def _enter(self, member: Membership, certificate: bytes) -> None:
        name, before = member.name, self.homes
        self.members[name], self.certificates[name] = member, certificate
        saes = {sae: home for sae, home in before.saes.items() if home != name}
        for sae in (*member.saes, demonstration_sae(name)):
            # An SAE that has moved is named by two certificates for a while.
            rival = self.members.get(saes.get(sae, ""))
            # A removed node's certificate still goes round.
            if before.departed.get(sae) != name and (not rival or rival.serial < member.serial):
                saes[sae] = name
        skip_saes = {node: sae for node, sae in before.skip_saes.items() if node != name}
        skip_saes |= {name: member.skip_sae} if member.skip_sae else {}
        if (saes, skip_saes) != (before.saes, before.skip_saes):
            self.homes = before.model_copy(update={"saes": saes, "skip_saes": skip_saes})
            self.homes.save(self._folder.homes)
