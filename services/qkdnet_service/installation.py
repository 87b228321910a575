"""What is installed beside qkdnet, by the packages' own metadata. Reading that is slow."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from qkdnet_core.plugins import Registry, require

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@functools.cache
def version_of(distribution: str) -> str:
    from importlib.metadata import version

    return version(distribution)


def use_installed_plugins() -> None:
    """Each program calls this as it starts. A plug-in is imported only once a setting names it."""
    Registry.find_installed = staticmethod(_plugins_in)


@functools.cache
def _plugins_in(group: str) -> dict[str, Callable[[], object]]:
    from importlib.metadata import entry_points

    by_name = defaultdict(list)
    for entry in entry_points(group=group):
        by_name[re.sub(r"[\s_-]+", "-", entry.name.lower())].append(entry)
    return {name: functools.partial(_load, entries) for name, entries in sorted(by_name.items())}


def _load(entries: Sequence["EntryPoint"]) -> object:
    targets = " and ".join(entry.value for entry in entries)
    require(len(entries) == 1, f"both {targets} have that name; uninstall one")
    return entries[0].load()
