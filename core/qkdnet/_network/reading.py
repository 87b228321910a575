"""Reads a network or experiment file, YAML or JSON, however it was saved.

Every scalar is kept as text and the model converts it, so `5e7` is a number where a number is due
and `no` is a name where a name is due.
"""

import codecs
import os
import re
import unicodedata
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from qkdnet._network import noise
from qkdnet._network.fields import field_name
from qkdnet._network.model import Network
from qkdnet._network.problems import FieldPath, Problem, SettingsError, explain

MAX_FILE_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 12


Model = TypeVar("Model", bound=BaseModel)


def load_network(path: str | os.PathLike[str]) -> Network:
    """Read and validate a network file. Raises `SettingsError`, naming line, field and remedy."""
    file = SettingsFile.read(path)
    file.read_noise_models(Path(path).parent)
    return file.validated(Network)


class SettingsFile:
    """`source` is what its errors call it."""

    def __init__(self, content: bytes, source: str) -> None:
        self._source = source
        try:
            self.text = _decode(content)
            self._document = _Document(self.text)
        except _Unreadable as error:
            raise SettingsError(f"{source}, line {error.line}: {error}") from None

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "SettingsFile":
        try:
            with Path(path).open("rb") as file:
                return cls(file.read(MAX_FILE_BYTES + 1), str(path))
        except OSError as error:
            raise SettingsError(f"{path}: cannot be read: {error.strerror}") from None

    def read_noise_models(self, folder: Path) -> None:
        """Puts each link's model in place of its file's name, as the services read no files."""
        settings = {field_name(key): value for key, value in self._document.data.items()}
        links = settings.get("links")
        for index, link in enumerate(links if isinstance(links, list) else []):
            for key, given in link.items() if isinstance(link, dict) else ():
                if field_name(key) == "noise_model" and isinstance(given, str) and given:
                    link[key] = self._noise_model(("links", index, key), given, folder)

    def _noise_model(self, path: FieldPath, given: str, folder: Path) -> str:
        try:
            if not given.lstrip().startswith("{"):
                with (folder / given).open("rb") as file:
                    given = _decode(file.read(MAX_FILE_BYTES + 1))
            noise.build(text := noise.as_json(given))
        except OSError as error:
            raise self.error(path, f"{folder / given} cannot be read: {error.strerror}") from None
        except (ValueError, _Unreadable) as error:
            raise self.error(path, str(error)) from None
        return text

    def validated(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self._document.data)
        except ValidationError as error:
            lines = (str(self.error(*problem)) for problem in explain(error.errors()))
            raise SettingsError("\n".join(lines)) from None

    def error(self, path: FieldPath, complaint: str) -> SettingsError:
        line = self._document.line_of(path)
        return SettingsError(f"{self._source}, line {line}: {Problem(path, complaint)}")


class _Unreadable(Exception):
    def __init__(self, line: int, complaint: str) -> None:
        super().__init__(complaint)
        self.line = line


def _decode(content: bytes) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise _Unreadable(1, "the file is larger than 1 MiB")
    encoding = "utf-8-sig"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _Unreadable(line, "the text is not UTF-8 or UTF-16; save it as UTF-8") from None
    # Pasting from a web page brings no-break spaces, which YAML would read as part of a word.
    text = re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
    return re.sub(r"[ \t]+$", "", unicodedata.normalize("NFC", text), flags=re.MULTILINE)


class _Document:
    """Plain data, and the line on which each part of it stands."""

    def __init__(self, text: str) -> None:
        self._lines: dict[FieldPath, int] = {}
        self._values = 0
        root = _parse(text)
        if not isinstance(root, MappingNode):
            raise _Unreadable(1, "the file has no `setting: value` entries")
        self.data = self._convert(root, (), depth=0)

    def line_of(self, path: FieldPath) -> int:
        while path:
            if line := self._lines.get(path) or self._lines.get(_normal(path)):
                return line
            path = path[:-1]
        return 1

    def _convert(self, node: Node, path: FieldPath, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES} values or {MAX_DEPTH} levels"
            raise _Unreadable(_line(node), f"the file has more than {limits}, aliases included")
        if isinstance(node, MappingNode):
            return self._convert_mapping(node, path, depth)
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                self._note_line((*path, index), item)
            return [self._convert(v, (*path, i), depth + 1) for i, v in enumerate(node.value)]
        return None if node.value and str(node.tag).endswith(":null") else node.value

    def _convert_mapping(self, node: MappingNode, path: FieldPath, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise _Unreadable(_line(key), "a list or mapping stands where a name is due")
            name = key.value.strip()
            if name in own:
                raise _Unreadable(_line(key), f"'{name}' is given twice; remove or rename one")
            if name != "<<":
                self._note_line((*path, name), key)
                own[name] = self._convert(value, (*path, name), depth + 1)
                continue
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(source, MappingNode):
                    raise _Unreadable(_line(key), "`<<` merges only `setting: value` entries")
                inherited = self._convert(source, path, depth + 1) | inherited
        return inherited | own

    def _note_line(self, path: FieldPath, node: Node) -> None:
        self._lines.setdefault(_normal(path), _line(node))
        self._lines[path] = _line(node)


def _parse(text: str) -> Node | None:
    if text.lstrip().startswith("{"):
        text = re.sub(r"(?m)^\t+", lambda tabs: " " * len(tabs[0]), text)  # JSON allows tabs
    try:
        root: Node | None = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabbed = "\t" in "".join(text.split("\n")[line - 1 : line])
        remedy = "indent with spaces, not tabs" if tabbed else "check indentation and brackets"
        raise _Unreadable(line, f"not valid YAML ({error.problem}); {remedy}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise _Unreadable(line, "the file holds a control character; save it as text") from None
    except RecursionError:
        raise _Unreadable(1, f"the file has more than {MAX_DEPTH} levels") from None
    return root


def _normal(path: FieldPath) -> FieldPath:
    return tuple(step if isinstance(step, int) else field_name(step) for step in path)


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
