"""Real networks and real Redis servers for tests, on loopback."""

import base64
import contextlib
import itertools
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
import pytest
import redis

from qkdnet import Link, load_network
from qkdnet_core.rounds import messages
from qkdnet_core.rounds.transcript import _HEADER
from qkdnet_core.wire import decode

ROOT = Path(__file__).resolve().parents[2]
QKDNET = Path(sys.executable).with_name("qkdnet")
DURABLE = (
    "--appendonly",
    "yes",
    "--appendfsync",
    "always",
    "--aof-load-truncated",
    "no",
    "--save",
    "",
)
# For a link that runs beside tests of something else. Few errors make for short, cheap rounds.
QUIET_DEVICE = {"pulse_rate_hz": 5e6, "misalignment": 0}

# Each of pytest's workers has ports of its own, below those that the system hands out, so that
# nothing takes a port while its service is restarting.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(10_000 + 4000 * _WORKER, 14_000 + 4000 * _WORKER)
_PORTS = itertools.islice(itertools.cycle(_OWN_PORTS), os.getpid() * 397 % 4000, None)


def link(**settings):
    return Link.model_validate({"between": ["alice", "bob"], **settings})


def two_nodes(**settings):
    return {
        "nodes": {
            "alice": {"saes": ["alice-app", "alice-2"]},
            "bob": {"saes": ["bob-app", "bob-2"]},
        },
        "links": [{"between": ["alice", "bob"], **settings}],
    }


def triangle(**settings):
    pairs = (["alice", "bob"], ["alice", "charlie"], ["bob", "charlie"])
    return {
        "nodes": {name: {"saes": [f"{name}-app"]} for name in ("alice", "bob", "charlie")},
        "links": [{"between": pair, **settings} for pair in pairs],
    }


def example(name):
    return load_network(ROOT / f"examples/{name}.yaml").model_dump(mode="json", exclude_unset=True)


def quiet_ring():
    ring = example("ring")
    return ring | {"links": [link | {"device": QUIET_DEVICE} for link in ring["links"]]}


def needs(available, what):
    """Skips, saying why; but CI, which installs everything, allows no skip."""
    if not available:
        (pytest.fail if os.environ.get("QKDNET_NO_SKIPS") else pytest.skip)(f"needs {what}")


def seeds(count):
    """The first few, or those in QKDNET_SEEDS: one, as in 17, or a range, as in 100-999."""
    first, _, last = os.environ.get("QKDNET_SEEDS", f"0-{count - 1}").partition("-")
    return range(int(first), int(last or first) + 1)


def eventually(condition, seconds=60):
    """The limit only ends a hang; no test is about speed."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError, redis.ConnectionError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise AssertionError(f"still not true after {seconds} s")


def within_five_sigma(count, trials, probability):
    """Bernstein's inequality at the two-sided level of five sigma; it holds at small counts too."""
    variance, log_odds = trials * probability * (1 - probability), 15.1  # ln(2 / 5.7e-7)
    deviation = abs(count - trials * probability)
    if variance >= 100:
        return deviation <= 5 * variance**0.5
    return deviation**2 <= 2 * log_odds * (variance + deviation / 3)


class BlockEnd:
    """A round's wire, which notes the pulses up to the block's last key bit."""

    def __call__(self, frame):
        _, kind, _, length = _HEADER.unpack_from(frame)
        if messages.KINDS[kind] is messages.Sifted:
            self.pulses = decode(frame[_HEADER.size :][:length], messages.Sifted).pulses
        return frame


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_ports(count):
    """The first of that many in a row."""
    while True:
        ports = [next(_PORTS) for _ in range(count)]
        if ports == sorted(ports) and all(map(is_free, ports)):
            return ports[0]


def free_port():
    return free_ports(1)


def qkdnet(*arguments, **options):
    command = [QKDNET, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


class RedisServer:
    def __init__(self, folder, options=DURABLE):
        needs(shutil.which("redis-server"), "redis-server")
        port = free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        self.command = [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
            "--dir",
            folder,
            *options,
        ]
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        self._process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        self.pid = self._process.pid
        eventually(self.client.ping)
        return self

    def kill(self, *_):
        self._process.kill()
        self._process.wait()

    __enter__, __exit__ = start, kill


class Access:
    """Calls a network as its endpoints.json describes it."""

    def __init__(self, endpoints_file):
        self.endpoints = json.loads(endpoints_file.read_text())
        manager = self.endpoints["manager"]
        headers = {"Authorization": f"Bearer {manager['token']}"}
        self.manager = httpx.Client(
            base_url=manager["url"], headers=headers, trust_env=False, timeout=90
        )

    def home(self, sae):
        return next(node for node in self.endpoints["nodes"].values() if sae in node["saes"])

    def tls_context(self, cert=None, key=None):
        context = ssl.create_default_context(cafile=self.endpoints["ca"])
        if cert:
            context.load_cert_chain(cert, key)
        return context

    def tls_client(self, url, **files):
        context = self.tls_context(**files)
        limits = httpx.Limits(keepalive_expiry=60)  # by default it reconnects after 5 s
        return httpx.Client(
            base_url=url, verify=context, trust_env=False, timeout=30, limits=limits
        )

    def client(self, sae, towards):
        node = self.home(sae)
        url = f"{node['kme']}/api/v1/keys/{quote(towards, safe='')}"
        return self.tls_client(url, **node["saes"][sae])

    def draw(self, master="alice-app", slave="bob-app", **request):
        with self.client(master, slave) as client:
            return keys_of(client.post("enc_keys", json=request))

    def try_draw(self, master="alice-app", slave="bob-app", **request):
        with self.client(master, slave) as client:
            response = client.post("enc_keys", json=request)
        return keys_of(response) if response.is_success else None

    def try_fetch(self, key_ids, master="alice-app", slave="bob-app", idempotency_key=None):
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        with self.client(slave, master) as client:
            request = {"key_IDs": [{"key_ID": i} for i in key_ids]}
            return client.post("dec_keys", json=request, headers=headers)

    def fetch(self, key_ids, master="alice-app", slave="bob-app"):
        return keys_of(self.try_fetch(key_ids, master, slave))

    def stock(self, master="alice-app", slave="bob-app"):
        with self.client(master, slave) as client:
            return client.get("status").raise_for_status().json()["stored_key_count"]

    def compare_all_stock(self):
        """Drains both ends. A draw is refused if the stock has just moved to the other half."""
        for pair in [("alice-app", "bob-app"), ("bob-app", "alice-app")] * 2:
            while stock := self.stock(*pair):
                with self.client(*pair) as client:
                    response = client.post("enc_keys", json={"number": min(stock, 1024)})
                if response.status_code != 503:
                    assert self.fetch(drawn := keys_of(response), *pair) == drawn

    def link(self):
        return self.manager.get("/api/links").raise_for_status().json()[0]

    def links(self):
        links = self.manager.get("/api/links").raise_for_status().json()
        return {link["id"]: link for link in links}

    def refresh_reports(self):
        """Makes the manager ask Alice and Bob again."""
        for node in ("alice", "bob"):
            self.manager.get(f"/api/nodes/{node}/faults")

    def issued_bits(self):
        """At Alice and at Bob. Unlike the stock, no shift between the halves moves it."""
        self.refresh_reports()
        return [pool["issued_bits"] for pool in self.link()["pools"].values()]

    def pad_bits(self):
        return {name: link["pad_bits"] for name, link in self.links().items()}

    def routes(self):
        return self.manager.get("/api/routes").raise_for_status().json()

    def route_taken(self, source, destination):
        """Uses some key between their apps, and gives the path that the manager last saw."""
        pair = f"{source}-app", f"{destination}-app"
        if drawn := self.try_draw(*pair, number=2):
            assert self.fetch(drawn, *pair) == drawn
        paths = {(route["source"], route["destination"]): route["path"] for route in self.routes()}
        return paths.get((source, destination))

    def patch(self, link_id="alice-bob", **changes):
        return self.manager.patch(f"/api/links/{link_id}", json=changes).raise_for_status().json()

    def exchange(self, link_id="alice-bob", **request):
        return (
            self.manager.post(f"/api/links/{link_id}/exchanges", json=request)
            .raise_for_status()
            .json()
        )

    def rounds(self, link_id="alice-bob", **query):
        response = self.manager.get(f"/api/links/{link_id}/rounds", params=query)
        return response.raise_for_status().json()


def keys_of(response):
    assert response.status_code == 200, response.text
    return {
        key["key_ID"]: base64.b64decode(key["key"], validate=True)
        for key in response.json()["keys"]
    }


def title_of(service):
    """Its module and its folder."""
    return " ".join(service.cmdline()).strip().partition(" ")[::2]


class LocalNetwork(Access):
    """`qkdnet up`, as a user runs it."""

    def __init__(self, folder, network=None, *options, program=QKDNET, under=()):
        """`under` is a command that runs it, such as `prlimit`."""
        self.folder, self.state = folder, folder / "the state"
        self.output = folder / "up.log"
        port = free_ports(2 + 2 * max(10, len(network["nodes"]) if network else 0))
        self._command = [
            *under,
            program,
            "up",
            "--state",
            self.state,
            "--port",
            str(port),
            *options,
        ]
        if network:
            (folder / "network.json").write_text(json.dumps(network))
            self._command.append("network.json")

    def start(self):
        endpoints = self.state / "endpoints.json"
        # aiohttp reads the public roots as it is imported, which is slow. No service uses them.
        environment = os.environ | {"SSL_CERT_FILE": os.devnull}
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                self._command, cwd=self.folder, env=environment, stdout=output, stderr=output
            )
        try:
            eventually(
                lambda: self.process.poll() is not None or "Ctrl-C" in self.output.read_text()
            )
            assert self.process.poll() is None, self.output.read_text()
        except BaseException:
            self.stop()
            raise
        super().__init__(endpoints)
        return self

    def stop(self, *_):
        self.process.terminate()
        return self.process.wait(30)

    __enter__, __exit__ = start, stop

    def services(self):
        """The running services, by the name of their folder."""
        found = {}
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                module, folder = title_of(child)
                if module in ("qkdnet_node", "qkdnet_channel", "qkdnet_manager"):
                    found[Path(folder).name] = child
        return found

    def kill(self, node):
        """Returns once its successor answers."""
        self.services()[node].kill()
        eventually(lambda: self.manager.get(f"/api/nodes/{node}/faults").status_code == 503)
        eventually(lambda: self.manager.get(f"/api/nodes/{node}/faults").is_success)

    def kill_everything(self):
        children = self.services().values()
        self.process.kill()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.wait()

    def config(self, folder):
        return json.loads((self.state / folder / "service.json").read_text())


def assert_printed_curl_lines_work(printed):
    needs(shutil.which("curl"), "curl")
    draw, fetch = (line for line in printed.splitlines() if line.startswith("curl "))
    drawn = json.loads(subprocess.check_output(draw, shell=True, timeout=60))
    fetch = fetch.replace("KEY_ID", drawn["keys"][0]["key_ID"])
    assert json.loads(subprocess.check_output(fetch, shell=True, timeout=60)) == drawn
    assert len(base64.b64decode(drawn["keys"][0]["key"])) == 32


def assert_outside_clients_agree(access):
    """Two ETSI 014 clients by other authors, each as master and as slave."""
    from etsi_qkd_014_client import QKD014Client
    from qkdsec.client import ETSI014Client

    ca = access.endpoints["ca"]

    def clients(sae):
        node = access.home(sae)
        files = node["saes"][sae]["cert"], node["saes"][sae]["key"]
        other = ETSI014Client(node["kme"], client_cert=files, verify=ca)
        return QKD014Client(node["kme"].removeprefix("https://"), *files, ca), other

    (alice_one, alice_two), (bob_one, bob_two) = clients("alice-app"), clients("bob-app")
    assert alice_one.get_status("bob-app")[1].stored_key_count > 0
    assert alice_two.status("bob-app").stored_key_count > 0

    drawn = {
        k.key_id: base64.b64decode(k.key) for k in alice_one.get_key("bob-app", 2, 512)[1].keys
    }
    assert {k.key_id: k.key for k in bob_two.get_dec_keys("alice-app", key_ids=[*drawn])} == drawn
    assert [len(key) for key in drawn.values()] == [64, 64]

    (key,) = alice_two.get_enc_keys("bob-app")
    status, fetched = bob_one.get_key_with_key_IDs("alice-app", [key.key_id])
    assert (status, base64.b64decode(fetched.keys[0].key)) == (200, key.key)
    status, error = bob_one.get_key_with_key_IDs("alice-app", [key.key_id])
    assert (status, error.message) == (400, "one or more keys specified are not found on KME")


def assert_joined_example_works(*options, **environment):
    command = [sys.executable, ROOT / "examples/joined/run.py", *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stdout + done.stderr
    *flows, verdict = done.stdout.splitlines()[-3:]
    counts = [re.search(r"(\d+) keys, (\d+) refusals", flow).groups() for flow in flows]
    assert all(int(keys) >= 600 and int(refusals) for keys, refusals in counts)
    assert verdict == "Repeated: 0. Unequal or missing: 0."
