"""The `qkd_network` fixture. pytest loads this at every start, so it imports nothing more."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from qkdnet.testing import RunningNetwork
    from qkdnet_deploy.tidying import Found, Tidier

_STARTED = pytest.StashKey[tuple["Tidier", "Found"]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "The network file for the qkd_network fixture. Default: Alice and Bob."
    parser.getgroup("qkdnet").addoption("--qkd-network", metavar="FILE", help=about)
    parser.addini("qkd_network", about)


@pytest.fixture(scope="session")
def qkd_network_file(pytestconfig: pytest.Config) -> Path | None:
    """From `--qkd-network` or the setting `qkd_network`. A conftest.py may define it instead."""
    if given := pytestconfig.getoption("qkd_network"):
        return pytestconfig.invocation_params.dir / str(given)
    setting = str(pytestconfig.getini("qkd_network"))
    folder = pytestconfig.inipath.parent if pytestconfig.inipath else pytestconfig.rootpath
    return folder / setting if setting else None


@pytest.fixture(scope="session")
def qkd_network(
    qkd_network_file: Path | None, pytestconfig: pytest.Config
) -> Iterator["RunningNetwork"]:
    """A running network. Each test finds it stocked, and without the faults of the one before."""
    import contextlib

    from qkdnet.testing import local_network
    from qkdnet_core.settings.problems import SettingsError
    from qkdnet_deploy.tidying import Tidier
    from qkdnet_service.config import StateError

    with contextlib.ExitStack() as held:
        try:
            network = held.enter_context(local_network(qkd_network_file))
        except (SettingsError, StateError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        tidier = Tidier(network)
        pytestconfig.stash[_STARTED] = tidier, tidier.prepare()
        yield network


@pytest.fixture(autouse=True)
def _tidy_qkd_network(request: pytest.FixtureRequest) -> Iterator[None]:
    """Apart from `qkd_network`, so that fixtures of any scope can use that."""
    stash = request.config.stash
    is_named = _STARTED in stash and "qkd_network" in request.fixturenames
    found = stash[_STARTED][0].prepare() if is_named else None
    yield
    # By now the names include those that the test has asked for while it ran.
    if _STARTED in stash and "qkd_network" in request.fixturenames:
        tidier, at_start = stash[_STARTED]
        tidier.restore(found or at_start)
        if not found:
            tidier.prepare()
