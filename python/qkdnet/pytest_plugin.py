"""The `qkd_network` fixture. pytest loads this at every start, so it imports nothing more."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from qkdnet.testing import RunningNetwork

_STARTED = pytest.StashKey["RunningNetwork"]()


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
    from qkdnet_service.config import StateError

    with contextlib.ExitStack() as held:
        try:
            network = held.enter_context(local_network(qkd_network_file))
        except (SettingsError, StateError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        pytestconfig.stash[_STARTED] = network
        yield network


@pytest.fixture(autouse=True)
def _tidy_qkd_network(request: pytest.FixtureRequest) -> Iterator[None]:
    """Apart from `qkd_network`, so that fixtures of any scope can use that."""
    network = request.config.stash.get(_STARTED, None)
    if not (network and "qkd_network" in request.fixturenames):
        yield
        return
    from qkdnet_deploy.tidying import Tidier

    with Tidier(network).for_one_test():
        yield
