"""Two hosts, as network namespaces joined by a veth pair, with a real VPN between them."""

import contextlib
import ctypes
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ROOT, eventually, needs
from manual import blocks

CHARON = Path("/usr/lib/ipsec/charon")
_CLONE_NEWNET = 0x40000000


class Host(contextlib.ExitStack):
    """Its `outer` address is on the wire, and its `inner` one in the VPN."""

    def __init__(self, number, folder):
        super().__init__()
        self.name, self.folder = f"qkd{os.getpid()}-{number}", folder / f"host-{number}"
        self.outer, self.inner = f"192.0.2.{number}", f"10.77.{number}.1"
        self.under = ["ip", "netns", "exec", self.name]
        self.folder.mkdir()
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        self.callback(subprocess.run, ["ip", "netns", "delete", self.name])
        self._thread = self.enter_context(ThreadPoolExecutor(1, initializer=self._enter))

    def _enter(self):
        with Path("/run/netns", self.name).open() as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0

    def inside(self, function, *arguments, **options):
        """A socket that it makes stays in this host."""
        return self._thread.submit(function, *arguments, **options).result()

    def run(self, command, **options):
        return subprocess.check_output([*self.under, *command.split()], text=True, **options)

    def start(self, command, log, **options):
        """Each log is added to."""
        with (self.folder / log).open("a") as output:
            process = subprocess.Popen(
                [*self.under, *map(str, command)], stdout=output, stderr=output, **options
            )
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def log(self, name):
        return (self.folder / name).read_text()


@contextlib.contextmanager
def two_hosts(folder):
    needs(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, for network namespaces")
    with Host(1, folder) as left, Host(2, folder) as right:
        left.run(f"ip link add wire type veth peer name wire netns {right.name}")
        for host in (left, right):
            host.run(f"ip address add {host.outer}/24 dev wire")
            host.run(f"ip address add {host.inner}/32 dev lo")
            for device in ("lo", "wire"):
                host.run(f"ip link set {device} up")
        # So whatever a VPN lets past gets through, in the clear.
        for host, other in ((left, right), (right, left)):
            host.run(f"ip route add default via {other.outer}")
        yield left, right


class WireGuard:
    def __init__(self, left, right):
        needs(
            shutil.which("wg") and shutil.which("wireguard-go"), "wireguard-tools and wireguard-go"
        )
        self._left, self._right = left, right
        secrets = {host: host.run("wg genkey") for host in (left, right)}
        for host, other in ((left, right), (right, left)):
            environment = os.environ | {"LOG_LEVEL": "debug"}
            host.start(["wireguard-go", "-f", host.name], "vpn.log", env=environment)
            eventually(Path(f"/run/wireguard/{host.name}.sock").exists)
            peer = (
                f"peer {host.run('wg pubkey', input=secrets[other])} endpoint {other.outer}:51820"
            )
            own = f"{host.name} listen-port 51820 private-key /dev/stdin"
            host.run(f"wg set {own} {peer} allowed-ips {other.inner}/32", input=secrets[host])
            host.run(f"ip link set {host.name} up")
            host.run(f"ip route add {other.inner} dev {host.name} src {host.inner}")

    def arguments(self, host):
        return ["wireguard", "--interface", host.name]

    def handshakes(self):
        return self._left.log("vpn.log").count("Received handshake response")

    def could_connect(self):
        hosts = self._left, self._right
        return (
            len({host.run(f"wg show {host.name} preshared-keys").split()[1] for host in hosts}) == 1
        )

    def lose_key(self, host):
        peer = host.run(f"wg show {host.name} peers")
        host.run(f"wg set {host.name} peer {peer} preshared-key /dev/null")

    def adapter(self, host):
        from qkdnet_apps.rekey.wireguard import WireGuard

        return WireGuard(host.name, None)


class StrongSwan:
    """With the connection that the manual shows, and ESP in user space."""

    PLUGINS = "random nonce openssl kdf hmac kernel-libipsec kernel-netlink socket-default vici"

    def __init__(self, left, right):
        needs(CHARON.exists() and shutil.which("swanctl"), "strongSwan")
        self._left = left
        (shown,) = (
            b.text for b in blocks(ROOT / "docs/vpn.md") if b.text.startswith("connections")
        )
        for host, other in ((left, right), (right, left)):
            socket = f"unix://{self._socket(host)}"
            (settings := host.folder / "strongswan.conf").write_text(
                f"charon {{\n load = {self.PLUGINS}\n make_before_break = yes\n"
                " filelog { stderr { default = 1 } }\n"
                f" plugins {{ vici {{ socket = {socket}\n }} }}\n}}\nswanctl {{ load = random\n}}\n"
            )
            environment = os.environ | {"STRONGSWAN_CONF": str(settings)}
            # `ip netns exec` gives it its own mounts, and so a /run for its PID file.
            command = ["sh", "-c", f"mount -t tmpfs tmpfs /run && exec {CHARON}"]
            host.start(command, "vpn.log", env=environment)
            eventually(self._socket(host).exists)
            addresses = {"192.0.2.1": host.outer, "192.0.2.2": other.outer}
            addresses |= {"10.1.0.0/24": host.inner, "10.2.0.0/24": other.inner}
            text = re.sub("|".join(addresses), lambda found, to=addresses: to[found[0]], shown)
            text = text.replace("version = 2", "version = 2\nencap = yes")
            if host is right:  # its daemon must then set the trap
                text = text.replace("start_action = trap", "")
            (file := host.folder / "swanctl.conf").write_text(text)
            host.run(
                f"swanctl --load-all --uri {socket} --file {file}",
                env=environment,
                stderr=subprocess.STDOUT,
            )

    def _socket(self, host):
        return host.folder / "vici"

    def arguments(self, host):
        return ["strongswan", "--connection", "site", "--vici", self._socket(host)]

    def handshakes(self):
        return self._left.log("vpn.log").count("using PPK for PPK_ID")

    def could_connect(self):
        """By a new IKE SA, of which only the authentication is in doubt."""
        failures = self._left.log("vpn.log").count("AUTHENTICATION_FAILED")
        self._swanctl(self._left, "--terminate --ike site")
        is_up = self._swanctl(self._left, "--initiate --child net --timeout 30") == 0
        assert is_up or self._left.log("vpn.log").count("AUTHENTICATION_FAILED") > failures
        return is_up

    def lose_key(self, host):
        """As a reload does that brings a PPK of the user's own."""
        file = host.folder / "with-ppk.conf"
        own = "secrets {\n ppk-own { id = qkd-site\n secret = static\n }"
        file.write_text((host.folder / "swanctl.conf").read_text().replace("secrets {", own))
        assert self._swanctl(host, f"--load-creds --file {file}") == 0

    def _swanctl(self, host, arguments):
        command = ["swanctl", *arguments.split(), "--uri", f"unix://{self._socket(host)}"]
        return subprocess.run(command, capture_output=True).returncode

    def adapter(self, host):
        from qkdnet_apps.rekey.strongswan import StrongSwan

        return StrongSwan("site", self._socket(host))
