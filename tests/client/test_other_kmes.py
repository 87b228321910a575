"""The client, the commands, the tunnel and signatures at KMEs that are not qkdnet's."""

import asyncio
import contextlib
import json

import pytest

import qkdnet as api
from harness import qkdnet
from lab_pki import LabPki, openssl
from other_kme import Vendor, serving
from qkdnet_apps.qds import distribution, scheme
from qkdnet_apps.qds.keyring import Keyring
from qkdnet_apps.qds.qkd_keys import KeysWith
from qkdnet_apps.tunnel import credentials
from qkdnet_apps.tunnel.acceptor import Acceptor
from qkdnet_apps.tunnel.dialler import Dialler
from qkdnet_apps.tunnel.kme import checked_client
from qkdnet_apps.tunnel.listening import accepting
from qkdnet_apps.tunnel.sockets import Address
from qkdnet_apps.tunnel.supply import KeySupply, NoKey
from qkdnet_client.fetching import LAG_SECONDS
from qkdnet_service.config import StateError

VENDORS = {
    "a blank status": {"has_blank_status": True},
    "no status": {"has_status": False},
    "large keys only": {"min_key_size": 512},
    "a slave that lags": {"lag_seconds": 0.2},
}
each_vendor = pytest.mark.parametrize("quirks", VENDORS.values(), ids=VENDORS)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return LabPki(tmp_path_factory.mktemp("lab"))


def test_the_commands_reach_a_kme_by_its_id_under_an_intermediate_ca(lab):
    with serving(Vendor(), lab) as own:
        options = ["--kme", own["url"], "--kme-ca", own["ca"]]
        options += ["--kme-cert", own["cert"], "--kme-key", own["key"]]
        unnamed = qkdnet("key", "get", "--slave", "b", *options)
        assert (unnamed.returncode, "--kme-name" in unnamed.stderr) == (1, True)
        options += ["--kme-name", "KME-1"]
        drawn = json.loads(qkdnet("key", "get", "--slave", "b", *options).stdout)
        fetched = qkdnet("key", "fetch", drawn["keys"][0]["key_ID"], "--master", "a", *options)
    assert json.loads(fetched.stdout) == drawn


def test_the_client_takes_an_encrypted_key_or_pkcs12(lab):
    with serving(Vendor(), lab) as own:
        openssl(
            lab.folder,
            *["pkey", "-in", "sae.key", "-aes256", "-passout", "pass:x", "-out", "locked.key"],
        )
        packing = "pkcs12 -export -in sae.pem -inkey sae.key -passout pass:x -out sae.p12"
        openssl(lab.folder, *packing.split())
        for files in ({"key": lab / "locked.key"}, {"cert": lab / "sae.p12", "key": None}):
            with api.KeyClient(**own | files, password="x") as client:
                assert len(client.get_keys("b", size=100)[0].value) == 13
            with pytest.raises(OSError, match="password"):
                api.KeyClient(**own | files)


def test_an_error_keeps_its_details_on_one_line(lab):
    with serving(Vendor(when_empty=400), lab) as own, api.KeyClient(**own) as client:
        with pytest.raises(api.BadRequest) as caught:
            client.get_keys("b")
        with pytest.raises(api.KeyNotFound):
            client.fetch_keys("a", ["1"])
    assert (caught.value.status, caught.value.details) == (400, [{"why": "no\nkey"}])
    assert str(caught.value) == r'no [{"why": "no\nkey"}]'


async def mode_of_a_handshake(folder, kme, may_fall_back=False):
    client, server = (credentials.load(folder, end, "hybrid") for end in ("client", "server"))
    acceptor = Acceptor(server, ("hybrid", "post-quantum"), kme, ["a"])
    accepted = asyncio.Queue()

    async def carry(socket):
        with contextlib.closing(socket):
            accepted.put_nowait((await acceptor.accept(socket))[0].token)

    supply = KeySupply(
        kme, "a", "b", keys_per_second=9, may_fall_back=may_fall_back, prefetch=False
    )
    async with accepting(carry, Address("127.0.0.1", 0)) as address:
        session = await Dialler(address, "localhost", client, "hybrid", "xor", supply).dial()
        with contextlib.closing(session.socket):
            assert await accepted.get() == session.token
    return session.mode


@pytest.mark.anyio
@each_vendor
async def test_the_tunnel_shakes_hands(lab, tmp_path, quirks):
    credentials.write_new(tmp_path, "ml-dsa-44", [])
    with serving(Vendor(**quirks), lab) as own:
        async with checked_client(own | {"lag_seconds": LAG_SECONDS}, ["a"]) as kme:
            assert await mode_of_a_handshake(tmp_path, kme) == "hybrid"


@pytest.mark.anyio
@pytest.mark.parametrize("status", [400, 404])
async def test_the_tunnel_takes_another_refusal_for_an_empty_pool(lab, tmp_path, status):
    credentials.write_new(tmp_path, "ml-dsa-44", [])
    with serving(vendor := Vendor(when_empty=status), lab) as own:
        async with checked_client(own, ["a"]) as kme:
            assert await mode_of_a_handshake(tmp_path, kme, may_fall_back=True) == "post-quantum"
            with pytest.raises(NoKey, match="the policy is to refuse"):
                await mode_of_a_handshake(tmp_path, kme)
            vendor.has_status = False  # so nothing shows that the request itself is right
            with pytest.raises(NoKey):
                await mode_of_a_handshake(tmp_path, kme, may_fall_back=True)


@pytest.mark.anyio
async def test_a_kme_of_another_name_stops_an_application_at_its_start(lab):
    with serving(Vendor(), lab) as own, pytest.raises(StateError, match="not 'KME-2'"):
        async with checked_client(own | {"kme_name": "KME-2"}, ["a"]):
            pass


@each_vendor
def test_signing_keys_are_distributed(lab, tmp_path, quirks):
    warnings, parameters = [], scheme.Parameters()
    with contextlib.ExitStack() as held:
        own = held.enter_context(serving(vendor := Vendor(**quirks), lab))
        kme = held.enter_context(api.KeyClient(**own, lag_seconds=LAG_SECONDS))
        a, b, c = (
            held.enter_context(contextlib.closing(Keyring(tmp_path / n, create=True)))
            for n in "abc"
        )
        offer = distribution.make_offer(a, kme, "a", ("b", "c"), parameters, 2, warnings.append)
        assert len(offer.key_ids[0]) > 10
        from_b = distribution.make_swap(b, kme, "b", offer, warnings.append)
        from_c = distribution.make_swap(c, kme, "c", offer, warnings.append)
        assert distribution.accept_swap(b, kme, "b", from_c) == offer
        assert distribution.accept_swap(c, kme, "c", from_b) == offer
    assert (len(warnings), vendor.keys) == (4, {})


def test_a_status_that_fails_stops_an_offer_and_not_the_fetch_of_one_key(lab, tmp_path):
    class Failing(Vendor):
        def answer(self, call, request):
            return (500, None) if call == "status" else super().answer(call, request)

    with (
        serving(vendor := Failing(), lab) as own,
        api.KeyClient(**own) as kme,
        contextlib.closing(Keyring(tmp_path / "a", create=True)) as keyring,
    ):
        with pytest.raises(api.OutcomeUnknown):
            distribution.make_offer(keyring, kme, "a", ("b", "c"), scheme.Parameters(), 1)
        assert vendor.keys == {}
        (key,) = kme.get_keys("b")
        assert KeysWith(kme, "a").fetch(keyring, [key.id]) == [key.value]
