"""Every link in the docs leads somewhere, and every command and option in them exists."""

import pkgutil
import re
import shlex
from urllib.parse import unquote, urlsplit

import pytest
import typer.main

from harness import ROOT
from manual import PAGES, README, anchors, blocks, inlines
from qkdnet_cli.commands import app

COMMAND_LINE = typer.main.get_command(app)
RUNS_OWN_COMMANDS = re.findall(r"^  (\w+)\)$", (ROOT / "run").read_text(), re.MULTILINE)
PYTESTS_OPTIONS = {"--hypothesis-profile", "--hypothesis-seed", "--qkd-network"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def links(page):
    """Each relative one, as a file and an anchor."""
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in inlines(page))
    for url in map(urlsplit, filter(None, targets)):
        if not url.scheme:
            file = (page.parent / unquote(url.path)).resolve() if url.path else page
            yield file, unquote(url.fragment)


def broken_links(page):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


def calls(page):
    """The words of each call of `qkdnet` or `./run`, in code of any kind."""
    code = [block.text for block in blocks(page) if block.language == "sh"]
    code += [token.content for token in inlines(page) if token.type == "code_inline"]
    call = r"(?:^|[(;&|] ?|provision )(qkdnet|\./run) ([^|&;)`#\n]+)"
    for text in code:
        for program, rest in re.findall(call, text.replace("\\\n", ""), re.MULTILINE):
            words = [word.strip("[]").partition("=")[0] for word in shlex.split(rest)]
            is_runs_own = program == "./run" and words[0] in RUNS_OWN_COMMANDS
            if not is_runs_own and words[0] != "needs":  # the start of a message
                yield words


def unknown_words(words):
    command = COMMAND_LINE
    while hasattr(command, "commands") and words and re.fullmatch(r"[a-z][\w-]*", words[0]):
        if words[0] not in command.commands:
            return words[:1]
        command, words = command.commands[words[0]], words[1:]
    return [word for word in words if word.startswith("--") and word not in options_of(command)]


def options_of(command):
    own = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    return own.union({"--help"}, *map(options_of, getattr(command, "commands", {}).values()))


@each_page
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


@each_page
def test_commands_and_options_exist(page):
    assert [words for words in calls(page) if unknown_words(words)] == []


@each_page
def test_options_named_alone_exist(page):
    """Some belong to another program, which the page then shows being run with them."""
    code = [token.content for token in inlines(page) if token.type == "code_inline"]
    shown = " ".join([*(b.text for b in blocks(page)), *(c for c in code if c[0] != "-")])
    named = {re.split("[ =]", text)[0] for text in code if text.startswith("--")} - PYTESTS_OPTIONS
    assert {name for name in named - options_of(COMMAND_LINE) if name not in shown} == set()


def test_the_readme_lists_every_page():
    assert set(PAGES) - {README} - {file for file, _ in links(README)} == set()


def test_the_page_of_commands_lists_every_command():
    page = (ROOT / "docs/commands.md").read_text()
    public = [name for name, command in COMMAND_LINE.commands.items() if not command.hidden]
    assert [name for name in public if not re.search(rf"`(qkdnet )?{name}\b", page)] == []


def test_the_checks_catch_mistakes(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `page`\n[a](#a-page) [b](#other) [c](gone.md) `qkdnet key got` `./run test --lf`\n"
        "```sh\nid=$(./run up \\\n  --prot 1)\nqkdnet key get --size 8 | jq --raw-output\n```"
    )
    assert broken_links(page) == ["page.md#other", "gone.md#"]
    assert list(map(unknown_words, calls(page))) == [["--prot"], [], ["got"]]


def test_the_architecture_page_follows_a_key_through_functions_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    steps = re.findall(r"\| `(qkdnet_\w+/[\w/]+)\.py` \| `([\w.]+)` \|", page)
    assert len(steps) > 10
    for file, function in steps:
        assert callable(pkgutil.resolve_name(f"{file.replace('/', '.')}:{function}"))
