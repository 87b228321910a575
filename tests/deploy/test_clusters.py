"""The stack on a real Swarm, and the manifests on a real Kubernetes API server."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from ruamel.yaml import YAML

from containers import IMAGE, REDIS_IMAGE, Docker
from harness import ROOT, Access, eventually, free_port, free_ports, needs, qkdnet
from qkdnet_deploy.containers.bundle import unpack
from qkdnet_service.tls import certificates

AWKWARD = """\
nodes:
  no: {saes: [no-app], host: lab-1}
  1st Zürich: {saes: [zürich-app]}
  a-name-that-is-as-long-as-a-name-can-be-and-then-Some-more-still: {}
links:
  - between: [no, 1st Zürich]
  - between: [1st Zürich, a-name-that-is-as-long-as-a-name-can-be-and-then-Some-more-still]
"""


def render(platform, folder, text, *options):
    (folder / "network.yaml").write_text(text)
    result = qkdnet("deploy", platform, "network.yaml", "--out", "out", *options, cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "out" / {"swarm": "stack.yml", "kubernetes": "manifests.yml"}[platform]


def test_each_container_gets_only_its_own_secret_and_a_change_touches_only_its_own(tmp_path):
    def services():
        return YAML(typ="safe").load(render("swarm", tmp_path, AWKWARD))["services"]

    (tmp_path / "out/secrets").mkdir(parents=True)
    (tmp_path / "out/secrets/mine").touch(0o600)
    before = services()
    assert before["no"]["deploy"]["placement"]["constraints"] == ["node.hostname == lab-1"]
    assert "ports" not in before["manager"]
    names = [secret["source"] for service in before.values() for secret in service["secrets"]]
    assert len(set(names)) == len(names)
    root = json.loads((tmp_path / "out/state/authority/root.json").read_text())["secret_key"]
    for path in (tmp_path / "out/secrets").iterdir():
        assert (path.stat().st_mode & 0o077, root in path.read_text()) == (0, False)

    assert services() == before
    qkdnet("renew", "no", "--state", tmp_path / "out/state", check=True)
    assert [name for name, service in services().items() if service != before[name]] == ["no"]
    assert len(list((tmp_path / "out/secrets").iterdir())) == len(names) + 1


def test_a_restart_keeps_a_volume_and_a_new_bundle_updates_it(tmp_path):
    bundle, links = tmp_path / "bundle", tmp_path / "volume/links.json"
    bundle.write_text('{"links.json": "first"}')
    unpack(bundle, links.parent)
    links.write_text("patched")
    unpack(bundle, links.parent)
    assert links.read_text() == "patched"
    bundle.write_text('{"links.json": "second"}')
    unpack(bundle, links.parent)
    assert links.read_text() == "second"

    request = links.with_name("reset-requested")
    for content, order, is_new in (
        ("third", "1", True),
        ("fourth", "1", False),
        ("fifth", "2", True),
    ):
        bundle.write_text(json.dumps({"links.json": content, request.name: order}))
        unpack(bundle, links.parent)
        assert request.exists() == is_new
        request.unlink(missing_ok=True)


@pytest.fixture
def swarm(tmp_path):
    docker = Docker(tmp_path)
    docker.project += "-stack"
    needs(os.environ.get("QKDNET_TEST_SWARM"), "QKDNET_TEST_SWARM=1, to make this Docker a Swarm")
    docker.build_image()
    with contextlib.ExitStack() as undo:
        if docker("info", "--format", "{{.Swarm.LocalNodeState}}").strip() != "active":
            docker("swarm", "init", "--advertise-addr", "127.0.0.1", "--listen-addr", "127.0.0.1")
            undo.callback(docker, "swarm", "leave", "--force")
        yield docker
        own = ("--quiet", "--filter", f"label=com.docker.stack.namespace={docker.project}")
        docker("stack", "rm", docker.project, check=False)
        eventually(lambda: not docker("ps", "--all", *own))
        docker("volume", "rm", *docker("volume", "ls", *own).split(), check=False)


@pytest.mark.timeout(1800)
def test_the_stack_relays_keys_on_a_swarm_and_keeps_them_through_a_kill(swarm, tmp_path):
    options = ["--image", IMAGE, "--redis-image", REDIS_IMAGE, "--publish-manager"]
    chain = (ROOT / "examples/chain.yaml").read_text() + "channels: 2\n"
    stack = render("swarm", tmp_path, chain, *options, "--port", free_ports(4))
    swarm("stack", "deploy", "--resolve-image", "never", "--compose-file", stack, swarm.project)
    placed = YAML(typ="safe").load(stack)["services"]["channel-2"]["deploy"]["placement"]
    assert placed["constraints"] == ["node.role == manager"]
    network, pair = Access(tmp_path / "out/state/endpoints.json"), ("madrid-app", "ciudad-real-app")
    drawn = eventually(lambda: network.try_draw(*pair, number=5), seconds=240)
    eventually(
        lambda: [r["path"] for r in network.routes()] == [["madrid", "toledo", "ciudad-real"]]
    )

    second = swarm("ps", "--quiet", "--filter", f"name={swarm.project}_channel-2").strip()
    held = json.loads(swarm("exec", second, "cat", "/service/links.json"))["links"]
    assert [link["between"] for link in held] == [["toledo", "ciudad-real"]]

    swarm(
        "kill",
        second,
        *swarm("ps", "--quiet", "--filter", f"name={swarm.project}_ciudad-real").split(),
    )
    assert eventually(lambda: network.fetch(drawn, *pair), seconds=120) == drawn
    eventually(lambda: network.try_draw(*pair, number=100))
    assert eventually(lambda: network.exchange("toledo-ciudad-real")["outcome"] == "key")


@pytest.fixture
def kubectl(tmp_path):
    """With the controllers that make pods, and nothing that runs one."""
    programs = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
    path = os.environ.get("QKDNET_KUBERNETES_BIN")
    etcd, server, controllers, client = (shutil.which(name, path=path) for name in programs)
    needs(
        etcd and server and controllers and client,
        f"{', '.join(programs)}, on the path or in QKDNET_KUBERNETES_BIN",
    )
    token, key = os.urandom(16).hex(), tmp_path / "accounts.key"
    key.write_text(certificates.key_pem(rsa.generate_private_key(65537, 2048)))
    (tmp_path / "tokens").write_text(f"{token},tester,1,system:masters\n")
    store, peers, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    commands = [
        [
            etcd,
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peers}",
        ],
        [
            server,
            *(f"--etcd-servers={store}", "--cert-dir=.", "--token-auth-file=tokens"),
            *("--bind-address=127.0.0.1", f"--secure-port={port}", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            "--service-account-issuer=tests",
        ],
    ]

    def kubectl(*arguments):
        access = [f"--server=https://127.0.0.1:{port}", f"--token={token}", "--cache-dir=cache"]
        access += ["--certificate-authority=apiserver.crt", f"--kubeconfig={os.devnull}"]
        command = [client, *access, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    with contextlib.ExitStack() as running, (tmp_path / "log").open("w") as log:

        def start(*command):
            process = running.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=log))
            running.callback(process.kill)

        for command in commands:
            start(*command)
        eventually(lambda: kubectl("get", "--raw=/readyz").returncode == 0)
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
        access = {
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": "own", "user": {"token": token}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
            "current-context": "own",
        }
        (tmp_path / "access").write_text(json.dumps(access))
        start(
            *(controllers, "--kubeconfig=access", "--leader-elect=false", "--secure-port=0"),
            "--controllers=statefulset,serviceaccount,garbagecollector",
        )
        yield kubectl


def test_a_real_api_server_accepts_the_manifests_and_their_changes(kubectl, tmp_path):
    def listed(kind):
        return json.loads(kubectl("get", kind, "-n", "qkdnet", "-o", "json").stdout)["items"]

    def images():
        return sorted(pod["spec"]["containers"][0]["image"] for pod in listed("pods"))

    apply = ("apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-f")
    manifests = render("kubernetes", tmp_path, AWKWARD, "--image", "wrong")
    (earlier := tmp_path / "earlier.yml").write_text(
        manifests.read_text().replace("  podManagementPolicy: Parallel\n", "")
    )
    assert kubectl(*apply, earlier).returncode == 0
    eventually(lambda: len(images()) == 8)
    claims = {claim["metadata"]["uid"] for claim in listed("persistentvolumeclaims")}
    assert "is invalid" in kubectl(*apply, manifests).stderr
    kubectl("-n", "qkdnet", "delete", "statefulsets", "--all")  # the changelog's upgrade step
    eventually(lambda: not images())
    applied = kubectl(*apply, manifests)
    assert applied.returncode == 0, applied.stderr
    eventually(lambda: images() == ["redis:8"] * 3 + ["wrong"] * 5)
    assert {claim["metadata"]["uid"] for claim in listed("persistentvolumeclaims")} == claims

    # No pod here ever gets ready, as with an image that cannot be pulled.
    assert kubectl(*apply, render("kubernetes", tmp_path, AWKWARD)).returncode == 0
    eventually(lambda: images() == ["qkdnet:local"] * 5 + ["redis:8"] * 3)
    sets = listed("statefulsets")
    pods = {item["spec"]["serviceName"]: item["spec"]["template"]["spec"] for item in sets}
    assert len(pods) == 8
    assert pods["no"]["nodeSelector"] == {"kubernetes.io/hostname": "lab-1"}

    qkdnet("revoke", "no-app", "--state", tmp_path / "out/state", check=True)
    grown = AWKWARD.replace("links:", "  more: {}\nlinks:\n  - between: [no, more]")
    assert kubectl(*apply, render("kubernetes", tmp_path, grown + "channels: 2\n")).returncode == 0
    pods = {s["metadata"]["name"]: s["spec"]["template"]["spec"] for s in listed("statefulsets")}
    spread = {name for name, pod in pods.items() if "topologySpreadConstraints" in pod}
    assert spread == {"channel", "channel-2"}
    manifests.write_text(manifests.read_text().replace("runAsNonRoot: true", "runAsNonRoot: false"))
    assert "violate PodSecurity" in kubectl(*apply, manifests).stderr
