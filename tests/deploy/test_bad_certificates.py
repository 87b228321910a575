"""The certificates and limits in a network file, when they are wrong or only saved another way."""

import datetime
import ipaddress
import json

import pytest
from cryptography.x509.oid import ExtendedKeyUsageOID

from harness import ROOT, qkdnet, two_nodes
from lab_pki import LabPki, openssl
from qkdnet import SettingsError, load_network
from qkdnet_deploy.containers.compose import render_compose
from qkdnet_deploy.trust.brought import read_brought
from qkdnet_service.config import StateError
from qkdnet_service.tls import certificates
from qkdnet_service.tls.files import read_key_pair


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = LabPki(tmp_path_factory.mktemp("lab"))
    lab.issue("kme", "/CN=kme")
    lab.issue("weak", "/CN=kme", key=["rsa:1024"])
    lab.issue("client", "/CN=kme", "extendedKeyUsage=clientAuth")
    for name, content in {
        "right": b"secret\n",
        "wrong": b"guess",
        "empty": b"",
        "text": b"?",
    }.items():
        (lab / name).write_bytes(content)
    for command in (
        "x509 -in kme.pem -outform DER -out kme.der",
        "pkey -in kme.key -outform DER -out key.der",
        "pkey -in kme.key -aes256 -passout file:right -out locked.key",
        "ec -in kme.key -aes128 -passout file:right -out traditional.key",
        "pkcs12 -export -in kme.pem -inkey kme.key -passout file:right -out kme.p12",
        "x509 -in kme.pem -text -out explained.pem",
    ):
        openssl(lab.folder, *command.split())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(certificates, "CERTIFICATE_LIFE", datetime.timedelta(0))
        own = read_key_pair(lab / "kme.pem", lab / "kme.key", None)
        expired = certificates.issue(
            own.chain[0],
            own.key,
            own.chain[0].subject,
            own.key.public_key(),
            [ExtendedKeyUsageOID.SERVER_AUTH],
            [],
        )
    (lab / "expired.pem").write_text(certificates.certificate_pem(expired))
    lab.joined("both.pem", "kme.key", "kme.pem")
    (lab / "windows.pem").write_text((lab / "kme.pem").read_text(), "utf-16", newline="\r\n")
    return lab


def network_file(lab, **node):
    settings = two_nodes()
    settings["nodes"]["alice"] |= node
    settings["demands"] = [{"master": "alice-app", "slave": "bob-app", "every_s": 60}]
    (lab / "network.json").write_text(json.dumps(settings))
    return lab / "network.json"


def brought(lab, **tls):
    return read_brought(load_network(network_file(lab, tls=tls)))["alice"]


@pytest.mark.parametrize(
    "tls",
    [
        {"cert": "kme.der", "key": "key.der"},
        {"cert": "both.pem"},
        {"cert": "windows.pem", "key": "locked.key", "password_file": "right"},
        {"cert": "explained.pem", "key": "traditional.key", "password_file": "right"},
        {"cert": "kme.p12", "password_file": "right"},
    ],
    ids=lambda tls: tls["cert"],
)
def test_every_usual_form_reads_like_plain_pem(lab, tls):
    assert brought(lab, **tls) == brought(lab, cert="kme.pem", key="kme.key")


@pytest.mark.parametrize(
    ("tls", "complaint"),
    [
        ({"client_ca": "gone.pem"}, "No such file"),
        ({"client_ca": "."}, "Is a directory"),
        ({"client_ca": "empty"}, "it is empty"),
        ({"client_ca": "text"}, "it is no certificate"),
        ({"client_ca": "/dev/zero"}, "larger than 1 MiB"),
        ({"client_ca": "root.key"}, "it holds 1 PRIVATE KEY, and no certificate"),
        ({"client_ca": "expired.pem"}, "it expired on"),
        ({"cert": "kme.pem"}, "it holds 1 CERTIFICATE, and no private key"),
        ({"cert": "kme.pem", "key": "root.key"}, "does not belong to the certificate"),
        ({"cert": "kme.pem", "key": "locked.key"}, "encrypted, and no password"),
        ({"cert": "kme.pem", "key": "locked.key", "password_file": "wrong"}, "password is wrong"),
        ({"cert": "kme.p12"}, "it needs a password"),
        ({"cert": "expired.pem", "key": "kme.key"}, "it expired on"),
        ({"cert": "client.pem", "key": "client.key"}, "lacks serverAuth"),
        ({"cert": "weak.pem", "key": "weak.key"}, "KEY_TOO_SMALL"),
    ],
)
def test_a_bad_file_is_named_with_its_setting_and_its_fault(lab, tls, complaint):
    with pytest.raises(StateError, match=rf"^nodes\.alice\.tls\.{next(iter(tls))}: .*{complaint}"):
        brought(lab, **tls)


def test_check_and_up_refuse_it_in_one_line_before_they_write(lab):
    file = network_file(lab, tls={"client_ca": "root.key"})
    for command in (["check"], ["up", "--state", lab / "state"]):
        result = qkdnet(*command, file)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert not (lab / "state").exists()


@pytest.mark.parametrize(
    ("node", "complaint"),
    [
        ({"tls": {"key": "kme.key"}}, "tls.key: goes with `cert`"),
        ({"tls": {"key_type": "rsa-1024"}}, "is not available"),
        ({"kme": {"min_key_size": 512, "max_key_size": 256}}, "is above max_key_size"),
        ({"kme": {"key_size": 128, "min_key_size": 256}}, "must be from 256 to"),
        ({"kme": {"min_key_size": 512}}, "key_bits: must be from 512"),
        ({"kme": {"id": "BOB"}}, "is that of 'bob'"),
        ({"saes": ["~dashboard-alice"]}, "are the dashboard's"),
        ({"port": 9000, "skip_psk_port": 9000}, "skip_psk_port: is that of 'alice' too"),
        ({"saes": [], "skip_psk_port": 9000}, "needs an SAE"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(lab, node, complaint):
    with pytest.raises(SettingsError, match=complaint):
        load_network(network_file(lab, **node))


def test_compose_shows_the_files_to_provisioning_alone_and_publishes_the_psk_port(lab):
    file = network_file(lab, tls={"cert": "kme.pem", "key": "kme.key"}, skip_psk_port=8401)
    subnets = ipaddress.IPv4Network("10.0.0.0/16")
    text = render_compose(load_network(file), file, ROOT, lab.folder, 8400, subnets)
    provision, others = text.split("\n  channel:\n", 1)
    assert "./kme.key" in provision
    assert "kme.key" not in others
    assert "127.0.0.1:8401:8444" in others
    assert "127.0.0.1:8402:8443" in others
