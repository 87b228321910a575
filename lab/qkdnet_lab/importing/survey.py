"""A network as its source describes it, before it has qkdnet's names and limits."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from qkdnet_core.settings.problems import SettingsError

_MOST_LISTED = 8
_LEAST_DB_PER_KM = 0.1


class Refused(SettingsError):
    """`where` names a file, and the row or the element in it."""

    def __init__(self, where: str, complaint: str) -> None:
        super().__init__(f"{where}: {complaint}")


@dataclass(eq=False)
class Site:
    name: str
    where: str
    position: dict[str, float] | None = None
    saes: list[str] = field(default_factory=list)
    is_added: bool = False  # a trusted node that its source does not have


@dataclass
class Span:
    """`settings` are those of its link, as the network file has them."""

    ends: tuple[Site, Site]
    where: str
    settings: dict[str, Any]

    @property
    def is_too_clear(self) -> bool:
        """Whether its loss is far below that of any fibre of its length."""
        loss, length = self.settings.get("loss_db"), self.settings.get("length_km", 0)
        return loss is not None and loss < _LEAST_DB_PER_KM * length - 0.5

    @property
    def has_extent(self) -> bool:
        is_mapped = all(end.position for end in self.ends)
        return is_mapped or bool(self.settings.keys() & {"length_km", "loss_db"})


@dataclass
class Need:
    """A demand. Each end has a site, an SAE's name, or both."""

    sites: tuple[Site | None, Site | None]
    saes: tuple[str | None, str | None]
    where: str
    settings: dict[str, Any]


@dataclass
class Survey:
    """`notes` tell the user of all that was left out, changed or assumed."""

    source: str
    sites: list[Site] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, what: str, things: Iterable[object]) -> None:
        if named := [*dict.fromkeys(map(str, things))]:
            more = f", and {len(named) - _MOST_LISTED} more" * (len(named) > _MOST_LISTED)
            self.notes.append(f"{what}: {', '.join(named[:_MOST_LISTED])}{more}.")


def quoted(text: object) -> str:
    """Short, and with no control character to reach a terminal."""
    return repr(str(text)[:60])
