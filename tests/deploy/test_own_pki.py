"""A network with a lab's CA, a server certificate of its own, and a vendor's IDs and limits."""

import json
import socket
import ssl
import time
from urllib.parse import urlsplit

import httpx
import pytest
from cryptography.hazmat.primitives.serialization import pkcs12

import qkdnet as api
from harness import LocalNetwork, assert_printed_curl_lines_work, eventually, qkdnet
from lab_pki import LabPki, openssl
from qkdnet.testing import RunningNetwork
from qkdnet_deploy.access import client_files, take_over_earlier_files
from qkdnet_deploy.containers.health import is_healthy
from qkdnet_deploy.layout import file_stem, log_stem, node_folder
from qkdnet_service.tls.identity import Identity

ODD = "/C=AT/O=a,b/CN=~enc"
LIMITS = {"min_key_size": 512, "max_key_size": 1024, "max_key_per_request": 2}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LabPki(tmp_path_factory.mktemp("own") / "lab")
    lab.issue("kme", "/CN=KME-GRAZ", "subjectAltName=DNS:kme.lab")
    lab.joined("chain.pem", "root.pem", "kme.pem", "issuing.pem")  # in no useful order
    return lab


@pytest.fixture(scope="module")
def network(lab):
    tls = {"client_ca": "lab/issuing.pem", "cert": "lab/chain.pem", "key": "lab/kme.key"}
    settings = {
        "nodes": {
            "Graz": {"saes": ["ENC-A-01", ODD, "spare"], "tls": tls, "kme": {"id": "KME-GRAZ"}},
            "linz": {"saes": ["enc-b"], "tls": {"key_type": "RSA-2048"}, "workers": 2},
            "wien": {
                "saes": ["enc-c"],
                "tls": {"key_type": "ecdsa-p384"},
                "kme": {"id": "KME-WIEN", **LIMITS},
            },
        },
        "links": [{"between": ["Graz", far], "pace": "manual"} for far in ("linz", "wien")],
    }
    with LocalNetwork(lab.folder.parent, settings) as network:
        for link in 2 * list(network.links()):
            assert network.exchange(link, bits=20_000)["outcome"] == "key"
        network.settings, network.live = settings, RunningNetwork(network.state)
        yield network


def device(network, lab, **files):
    """It knows only its own lab."""
    url = network.home("spare")["kme"]
    return api.KeyClient(url, **files, ca=lab / "root.pem", kme_name="KME-GRAZ")


def assert_shares_a_key(network, client, sae):
    with client, network.live.client("enc-b") as other:
        keys = client.get_keys("enc-b")
        assert other.fetch_keys(sae, [keys[0].id]) == keys


def refusal(network, node, words):
    """The newest at that node which has them, once its log has it too."""
    found = eventually(lambda: [r for r in network.live.refusals(node) if words in r["reason"]])
    lines = (network.state / f"logs/{node}.log").read_text().splitlines()
    logged = [json.loads(line) for line in lines if words in line and '"reason"' in line]
    assert logged[-1]["address"] == found[0]["address"] == "127.0.0.1"
    return found[0]


def port_of(network, sae):
    return urlsplit(network.home(sae)["kme"]).port


def s_client(network, sae, *options, files=None):
    files = network.home(sae)["saes"][sae] if files is None else files
    own = ("-cert", files["cert"], "-key", files["key"]) if files else ()
    server = ("-connect", f"127.0.0.1:{port_of(network, sae)}", "-CAfile", network.endpoints["ca"])
    request = b"GET /healthz HTTP/1.1\r\nHost: kme\r\nConnection: close\r\n\r\n"
    command = ("s_client", "-quiet", "-verify_return_error", *server, *own, *options)
    said = openssl(network.folder, *command, input=request, check=False)
    return (said.stdout + said.stderr).decode()


def test_a_device_with_its_own_key_and_ca_gets_a_key(network, lab):
    files = lab.issue("firewall", "/O=Lab/OU=Firewalls/CN=ENC-A-01", key=["rsa:2048"])
    assert_shares_a_key(network, device(network, lab, **files), "ENC-A-01")


def test_qkdnets_own_callers_still_reach_a_node_with_its_own_certificate(network):
    assert_printed_curl_lines_work(network.output.read_text())
    assert is_healthy(node_folder(network.state, "Graz").path)
    assert {link["state"] for link in network.links().values()} == {"idle"}
    with api.KeyClient(**network.live.connection("spare"), kme_name="kme.lab") as client:
        assert client.status("enc-c").source_kme_id == "KME-GRAZ"


def test_a_further_cas_certificate_needs_its_sae_renewed_and_must_be_newer(network, lab):
    def is_refused(client):
        try:
            return not client.status("enc-b")
        except api.NotAuthorised as error:
            return "is revoked" in str(error)

    stolen = lab.issue("stolen", "/CN=spare")
    time.sleep(1.1)  # certificates count in whole seconds
    with device(network, lab, **stolen) as thief:
        assert thief.status("enc-b")
        assert qkdnet("revoke", "spare", "--state", network.state).returncode == 0
        with device(network, lab, **lab.issue("successor", "/CN=spare")) as successor:
            eventually(lambda: is_refused(thief))
            assert is_refused(successor)
            assert qkdnet("renew", "spare", "--state", network.state).returncode == 0
            eventually(lambda: not is_refused(successor))
            assert is_refused(thief)


def test_a_signed_request_is_that_sae_whatever_it_asked_to_be(network, lab):
    request, out = lab.request("router", "/OU=manager/CN=manager"), lab / "router.pem"
    openssl(lab.folder, "req", "-in", request, "-outform", "DER", "-out", "router.der")
    signing = ("cert", "sign", lab / "router.der", "--sae", "enc-a-01", "--state", network.state)
    assert "CN=ENC-A-01,OU=sae" in qkdnet(*signing, "--out", out).stdout
    assert_shares_a_key(network, device(network, lab, cert=out, key=lab / "router.key"), "ENC-A-01")
    assert out.read_text() in [
        path.read_text() for path in network.state.glob("authority/issued/*")
    ]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("cut short", "a PEM block in it is cut short"),
        ("a certificate", "it holds 1 CERTIFICATE, and not one certificate request"),
        ("forged", "its signature is wrong"),
        ("weak", "its key must be RSA of 2048"),
        ("unknown SAE", "there is no SAE 'enc-x'; did you mean"),
        ("over a key", "exists; delete it"),
    ],
)
def test_a_bad_request_gets_one_line_and_changes_nothing(network, lab, fault, complaint):
    request = lab.request("bad", "/CN=name", **({"key": ["rsa:1024"]} if fault == "weak" else {}))
    der = openssl(lab.folder, "req", "-in", request, "-outform", "DER").stdout
    contents = {
        "cut short": request.read_bytes()[:200],
        "a certificate": (lab / "root.pem").read_bytes(),
        "forged": der.replace(b"name", b"game"),
    }
    request.write_bytes(contents.get(fault, der))
    out = lab / ("bad.key" if fault == "over a key" else "bad.pem")

    def files():
        paths = [*network.state.glob("authority/issued/*"), *lab.folder.iterdir()]
        return {path: path.read_bytes() for path in paths}

    before, sae = files(), "enc-x" if fault == "unknown SAE" else "enc-b"
    result = qkdnet("cert", "sign", request, "--sae", sae, "--out", out, "--state", network.state)
    assert (result.returncode, result.stderr.count("\n"), files()) == (2, 1, before)
    assert complaint in result.stderr


@pytest.mark.parametrize("options", [(), ("--legacy",)])
def test_an_exported_sae_opens_in_openssl_and_in_the_client(network, tmp_path, options):
    (password := tmp_path / "password").write_bytes("sésame\r\n".encode("utf-8-sig"))
    p12, url = tmp_path / "sae.p12", network.home("enc-b")["kme"]
    exporting = ("--p12", p12, "--password-file", password, "--state", network.state, *options)
    assert qkdnet("cert", "export", "enc-b", *exporting).returncode == 0
    assert p12.stat().st_mode & 0o077 == 0
    opened = openssl(tmp_path, "pkcs12", "-in", p12, "-passin", "pass:sésame", "-info", "-nokeys")
    assert opened.stdout.count(b"BEGIN CERTIFICATE") == 2
    assert (b"TripleDES" in opened.stderr) == bool(options)
    with pytest.raises(ValueError, match="password"):
        pkcs12.load_pkcs12(p12.read_bytes(), None)
    own = ("--kme", url, "--kme-cert", p12, "--kme-password-file", password)
    status = qkdnet("key", "status", "--slave", ODD, *own, "--kme-ca", network.endpoints["ca"])
    assert json.loads(status.stdout)["slave_SAE_ID"] == ODD


def test_a_client_with_only_rsa_or_only_p384_is_served_by_a_node_of_that_type(network):
    only_rsa = ("-tls1_2", "-cipher", "aRSA", "-sigalgs", "RSA+SHA256")
    only_p384 = ("-groups", "P-384", "-sigalgs", "ECDSA+SHA384")
    assert "200 OK" in s_client(network, "enc-b", *only_rsa)
    assert "200 OK" in s_client(network, "enc-c", *only_p384)
    assert "alert handshake failure" in s_client(network, "enc-c", *only_rsa)
    assert "tls.key_type" in refusal(network, "wien", "no cipher suite in common")["reason"]


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_a_failed_handshake_has_an_alert_and_a_reason(network, lab, version):
    said = s_client(network, "enc-b", version, files={})
    assert "alert certificate required" in said or "alert handshake failure" in said
    assert refusal(network, "linz", "sent no certificate")["request"] is None
    assert "alert unknown ca" in s_client(
        network, "enc-b", version, files=lab.issue("b", "/CN=enc-b")
    )
    refusal(network, "linz", "from a CA that is not trusted")


def test_each_end_learns_that_the_other_distrusts_it(network, lab):
    own = network.live.connection("enc-b")
    with (
        api.KeyClient(**own | lab.issue("b", "/CN=enc-b")) as stranger,
        pytest.raises(api.UntrustedConnection, match="this client's certificate: unknown ca"),
    ):
        stranger.get_keys("spare")
    with pytest.raises(httpx.ConnectError):
        httpx.get(own["url"], verify=ssl.create_default_context(), trust_env=False)
    refusal(network, "linz", "not trust this server's certificate")


def test_plain_http_is_told_so(network):
    answer = httpx.get(f"http://127.0.0.1:{port_of(network, 'enc-b')}/", trust_env=False)
    assert (answer.status_code, answer.json()["message"][-12:]) == (400, "use https://")
    refusal(network, "linz", "plain HTTP")


def test_a_flood_of_refusals_is_counted_and_not_all_logged(network):
    socket.create_connection(("127.0.0.1", port_of(network, "enc-c"))).close()
    began = time.monotonic()
    with network.client("enc-c", "nobody") as client:
        assert {client.get("status").status_code for _ in range(200)} == {400}
    newest = refusal(network, "wien", "there is no SAE 'nobody'")
    assert (newest["count"], newest["caller"], newest["status"]) == (200, "enc-c", 400)
    lines = (network.state / "logs/wien.log").read_text().splitlines()
    assert 5 <= sum("'nobody'" in line for line in lines) <= 6 + (time.monotonic() - began) / 5
    assert not [line for line in lines if "left in the handshake" in line]


def test_a_node_has_its_vendors_id_and_limits(network):
    own = network.live.connection("enc-c")
    with api.KeyClient(**own, kme_name="KME-WIEN") as wien, network.live.client(ODD) as graz:
        status = wien.status(ODD)
        assert (status.source_kme_id, status.target_kme_id) == ("KME-WIEN", "KME-GRAZ")
        assert {name: getattr(status, name) for name in LIMITS} == LIMITS
        (key,) = wien.get_keys(ODD)
        assert status.key_size == 8 * len(key.value) == 512
        assert wien.status(ODD).stored_key_count == status.stored_key_count - 1
        assert graz.fetch_keys("enc-c", [key.id]) == [key]
        for request in ({"size": 256}, {"size": 2048}, {"number": 3}):
            with pytest.raises(api.BadRequest, match=r"from (512 to 1024|1 to 2)$"):
                wien.get_keys(ODD, **request)
        ids = [key.id for key in graz.get_keys("enc-c", number=3)]
        with pytest.raises(api.BadRequest, match="the most is 2"):
            wien.fetch_keys(ODD, ids)
        assert len(wien.fetch_keys(ODD, ids[:2])) == 2
    with network.tls_client(own["url"], cert=own["cert"], key=own["key"]) as skip:
        assert "KME-GRAZ" in skip.get("/capabilities").json()["remoteSystemID"]
        assert len(skip.get("/key?remoteSystemID=KME-GRAZ").json()["key"]) == 128


def test_files_have_the_names_of_their_holders(network):
    saes = {path.name for path in network.state.glob("saes/*.pem")}
    assert {"ENC-A-01.pem", "%2FC=AT%2FO=a,b%2FCN=~enc.pem"} <= saes
    assert len({file_stem(name, ["a", "A"]).casefold() for name in "aA"}) == 2
    assert log_stem("Manager", []).casefold() != "manager"


def test_files_under_their_earlier_names_are_kept_and_stay_reachable(tmp_path):
    (earlier := tmp_path / "saes/enc-a-01-547f646d.pem").parent.mkdir()
    earlier.write_text("the certificate")
    files = client_files(tmp_path, Identity("sae", "ENC-A-01"))
    for content in ("the certificate", "a renewed one"):
        take_over_earlier_files(tmp_path, "ENC-A-01", files)
        assert earlier.read_text() == files.cert.read_text() == content
        files.cert.write_text("a renewed one")


def test_apply_takes_up_a_renewed_certificate_and_new_limits(network, lab):
    applying = ("apply", network.folder / "network.json", "--state", network.state)
    before = {name: process.pid for name, process in network.services().items()}
    (lab / "chain.pem").write_text("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----")
    refused = qkdnet(*applying)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert refused.stderr.startswith("nodes.Graz.tls.cert: ")

    lab.issue("kme", "/CN=KME-GRAZ", "subjectAltName=DNS:renewed.lab")
    lab.joined("chain.pem", "kme.pem", "issuing.pem")
    network.settings["nodes"]["wien"]["kme"]["delay_ms"] = 300
    applying[1].write_text(json.dumps(network.settings))
    assert "Restart Graz.\n" in qkdnet(*applying).stdout
    assert [n for n, p in network.services().items() if p.pid != before[n]] == ["graz-5af444f3"]
    with api.KeyClient(**network.live.connection("spare"), kme_name="renewed.lab") as client:
        assert client.status("enc-b")
    with network.client("enc-c", "spare") as client:
        assert all(
            client.get(call).elapsed.total_seconds() >= 0.3 for call in ("status", "enc_keys")
        )
