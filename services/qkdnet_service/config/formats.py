"""What provisioning tells each service."""

from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from qkdnet_core.rounds.timing import REALTIME_TRAIN_SECONDS
from qkdnet_core.settings.model import KmeSettings, Position, Relay
from qkdnet_service.config.stored import StoredFile
from qkdnet_service.tls.identity import CHANNEL


class ServiceConfig(StoredFile):
    host: str
    port: int


class ChannelConfig(ServiceConfig):
    pass


class ManagerConfig(ServiceConfig):
    token: str
    channel_url: str
    node_urls: dict[str, str]
    pre_shared_keys: bool
    positions: dict[str, Position] = Field(default_factory=dict)  # by node, as are the next
    saes: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    further_channels: dict[str, str] = Field(default_factory=dict)  # their URLs, by name
    link_channels: dict[str, str] = Field(default_factory=dict)  # their names, by link

    @property
    def channel_urls(self) -> dict[str, str]:
        return {CHANNEL.name: self.channel_url, **self.further_channels}

    def channel_of(self, link_id: str) -> str:
        return self.link_channels.get(link_id, CHANNEL.name)


class Peer(BaseModel):
    model_config = StoredFile.model_config

    classical_url: str
    secure_url: str
    pre_shared_key: bytes | None
    channel: tuple[str, str] | None = None  # the name and URL of their links', if not the first


class WayOut(NamedTuple):
    node: str
    gateway: str


class Homes(StoredFile):
    """Each SAE's node, and each node's SAE for SKIP."""

    saes: dict[str, str]
    skip_saes: dict[str, str]
    # SAEs that were removed, whose keys may still await their slaves.
    departed: dict[str, str] = Field(default_factory=dict)
    foreign: dict[str, WayOut] = Field(default_factory=dict)  # other networks' SAEs

    def node_of(self, sae: str) -> str | None:
        """Its own, or the one that has its gateway."""
        return self.saes.get(sae) or (self.foreign[sae].node if sae in self.foreign else None)


class NodeTls(BaseModel):
    """The certificates are PEM. The key of `own_certificate` is in a file of its own."""

    key_type: str = "ecdsa-p256"
    client_ca: str | None = None
    own_certificate: str | None = None


class Remote(BaseModel):
    """Another's KME. `ca` is PEM, and `key_pair` names a file of the node's with what to show."""

    url: str
    name: str | None
    ca: str
    key_pair: str | None = None


class DeviceConfig(BaseModel):
    remote: Remote
    peer_sae: str  # as the devices know the link's other end


class GatewayConfig(BaseModel):
    remote: Remote
    saes: tuple[str, ...]
    mode: str
    own_url: str


class SkipPsk(StoredFile):
    sae: str
    generation: int
    key: bytes


class NodeConfig(ServiceConfig):
    name: str
    classical_host: str
    classical_port: int
    channel_url: str
    redis_url: str | None
    hosts: tuple[str, ...]
    homes: Homes
    quota_bps: dict[str, float]
    relay: Relay
    workers: int = 1
    peers: dict[str, Peer]
    kme: KmeSettings = KmeSettings()
    kme_ids: dict[str, str] = Field(default_factory=dict)  # of the nodes that have one of their own
    tls: NodeTls = NodeTls()
    skip_psk_port: int | None = None
    devices: dict[str, DeviceConfig] = Field(default_factory=dict)  # by link
    gateways: dict[str, GatewayConfig] = Field(default_factory=dict)
    train_seconds: float = REALTIME_TRAIN_SECONDS  # a link keeps the one that it started with
    rewirings: int = 0  # changes after which relayed stock must not pass for real devices' key

    @property
    def fixed_at_start(self) -> dict[str, Any]:
        """A node takes up any other change while it runs."""
        return self.model_dump(
            exclude={"homes", "quota_bps", "peers", "kme", "kme_ids", "train_seconds"}
        )

    @property
    def own_saes(self) -> list[str]:
        return [sae for sae, home in self.homes.saes.items() if home == self.name]


class Enrolment(StoredFile):
    root_key: bytes
    membership: bytes


class RevocationsFile(StoredFile):
    signed: bytes


class NodeKeys(StoredFile):
    """Made anew only for a node that was revoked. Signature keys are by method."""

    storage_key: bytes
    retired_storage_keys: tuple[bytes, ...] = ()  # a reset must find their pools, to erase them
    generation: int = 0
    secret_keys: dict[str, bytes]
    public_keys: dict[str, bytes]
