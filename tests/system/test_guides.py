"""Follows the README and the guides word for word, behind a dead proxy, in a path with spaces.

A `sh` block is typed, and a `text` block after it is what it must print, with … for anything. Any
other block is saved under the name that its paragraph gives. `docker compose up` is left to
test_containers.py. A virtual day lasts an hour.
"""

import contextlib
import re
import shlex
import shutil
import sys

import pytest

from harness import (
    QKDNET,
    ROOT,
    Access,
    assert_printed_curl_lines_work,
    eventually,
    free_port,
    is_free,
    needs,
)
from manual import GUIDES, README, blocks
from terminal import Terminal

NOT_RUN = {
    "./run test": "it is what runs this",
    "pip install": "test_package.py installs in both ways",
    "./run scenario examples/scenarios/ring-outages.yaml": "it takes over a minute",
}
PORTS = [*range(8400, 8406), 8410, *range(8500, 8526), *range(8600, 8606)]
BLOCK_END = "-- the block has ended --"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """Its `./run` leaves out the install, which takes minutes: see test_run_script.py."""
    for program in ("curl", "jq", "openssl"):
        needs(shutil.which(program), program)
    needs(all(map(is_free, PORTS)), "the default ports, from 8400; stop the network that has them")
    folder = tmp_path_factory.mktemp("guides") / "my qkdnet checkout"
    folder.mkdir()
    (folder / ".venv").symlink_to(sys.prefix)
    (folder / "examples").symlink_to(ROOT / "examples")
    command = f'{shlex.quote(str(QKDNET))} "$@"'
    # Beside other tests a scenario may rightly call itself void, with the status 3.
    script = f'case "$1" in scenario) {command} || [ $? = 3 ];; *) exec {command};; esac'
    (folder / "run").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "run").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                patch.setenv(spelling, f"http://127.0.0.1:{free_port()}")
        for name in ("no_proxy", "NO_PROXY"):
            patch.delenv(name, raising=False)
        yield folder


@pytest.fixture(scope="module")
def up(checkout):
    """The pages that begin with `./run up` share one."""
    with Terminal(["./run", "up"], checkout, has_screen=True) as terminal:
        terminal.wait_for("Ctrl-C stops")
        yield terminal
        assert terminal.interrupt() == 0


@pytest.fixture
def first_terminal(up, checkout):
    """On a busy machine, the first key or a node that an earlier page killed can be late."""
    access = Access(checkout / ".qkdnet/endpoints.json")
    eventually(lambda: access.stock() and access.link()["state"] == "running")
    return up


def assert_shows(printed, promised):
    pattern = "".join(
        r"[\s\S]*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in promised.splitlines()
    )
    printed = re.sub(r"\r+(?!\n)", "\n", printed)  # a progress bar wipes its line
    assert re.search(f"^{pattern}", printed + "\n", re.MULTILINE), f"{promised}\nnot in\n{printed}"


@pytest.mark.parametrize("page", [README, *GUIDES], ids=lambda page: page.stem)
def test_a_page_works_as_written(page, checkout, first_terminal):
    printed = first_terminal.printed
    with contextlib.ExitStack() as held:
        shell = held.enter_context(Terminal(["bash", "-e", "-o", "pipefail"], checkout))
        for block in blocks(page):
            if block.language == "text":
                assert_shows(printed, block.text)
            elif block.language != "sh":
                (name,) = re.findall(r"Save this as `(.+?)`", block.introduction)
                (checkout / name).write_text(
                    block.text.replace("duration_s: 86400", "duration_s: 3600")
                )
            elif block.text.startswith("./run up"):
                if (command := shlex.split(block.text, comments=True)) != ["./run", "up"]:
                    own = held.enter_context(Terminal(command, checkout, has_screen=True))
                    held.callback(own.interrupt)
                    own.wait_for("Ctrl-C stops")
                    printed = own.printed
            elif not block.text.startswith(tuple(NOT_RUN)):
                printed = type_in(shell, block.text)


def type_in(shell, commands):
    """Where a line has KEY_ID, the reader pastes the last one printed."""
    start = len(shell.printed)
    for part in re.split(r"^(?=.*KEY_ID)", commands, flags=re.MULTILINE):
        if "KEY_ID" in part:
            part = part.replace("KEY_ID", re.findall(r'"key_ID": "(.+?)"', shell.printed)[-1])
        shell.type(f"{{\n{part}}} < /dev/null\necho; echo '{BLOCK_END}'\n")
        shell.wait_for(BLOCK_END)
    return shell.printed[start:]


def test_the_lines_that_up_prints_work(first_terminal):
    assert_printed_curl_lines_work(first_terminal.printed)


def test_the_reference_pages_examples_work(checkout, first_terminal):
    (calls,) = blocks(ROOT / "docs/manager.md")
    _, checked = blocks(ROOT / "docs/membership.md")
    client, _ = blocks(ROOT / "docs/python.md")
    (streams,) = blocks(ROOT / "docs/streams.md")
    (checkout / "client.py").write_text(client.text)
    (checkout / "streams.py").write_text(streams.text)
    with Terminal(["bash", "-e"], checkout) as shell:
        assert_shows(type_in(shell, ".venv/bin/python client.py\n"), "…-…-… 32")
        assert_shows(type_in(shell, ".venv/bin/python streams.py\n"), "True")
        assert '"outcome":"key"' in type_in(shell, calls.text)
        assert '"source_KME_ID":"alice"' in type_in(shell, checked.text)


def test_each_block_that_is_not_run_still_exists():
    texts = [block.text for page in (README, *GUIDES) for block in blocks(page)]
    assert [start for start in NOT_RUN if not any(t.startswith(start) for t in texts)] == []


def test_other_output_than_promised_is_noticed():
    assert_shows("a: 1\nb\nc: 3", "a: …\n…\nc: 3\n")
    with pytest.raises(AssertionError):
        assert_shows("a: 1\nc: 33", "a: …\n…\nc: 3\n")
