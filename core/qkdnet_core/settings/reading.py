"""Parses a network, experiment or scenario file, and the noise models that it names."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from qkdnet_core.settings import noise
from qkdnet_core.settings.document import Budget, Unreadable, decoded, parsed
from qkdnet_core.settings.fields import field_name
from qkdnet_core.settings.problems import FieldPath, Problem, SettingsError, explain

MOST_NOISE_MODELS = 100

# What leads to a link's settings, in any of the three kinds of file.
_TOWARDS_LINKS = {"links", "parts", "quick", "link", "cases", "sweep", "events", "set"}

Model = TypeVar("Model", bound=BaseModel)
# From a name in the file: what errors call that file, and its content. It may raise ValueError.
ReadBeside = Callable[[str], tuple[str, bytes]]


class SettingsFile:
    """`source` is what its errors call it. With `read_beside` it can name other files.

    `locate` gives the whole path of a file that it names and that is read later.
    """

    def __init__(
        self,
        content: bytes,
        source: str,
        read_beside: ReadBeside | None = None,
        locate: Callable[[str], str] = str,
    ) -> None:
        self._locate = locate
        self._source, self._read_beside, self._budget = source, read_beside, Budget()
        self._noise_models: dict[str, str] = {}
        try:
            self._text = decoded(content)
            self._root = parsed(self._text, self._budget)
            self._data = self._root.plain()
        except Unreadable as error:
            raise SettingsError(f"{source}, line {error.line}: {error}") from None
        if not isinstance(self._data, dict):
            raise self.error((), "the file has no `setting: value` entries")
        self._data.pop("$schema", None)  # how a JSON file tells an editor its schema
        # The services read no files, so each model takes the place of its file's name.
        for holder, key, path in _noise_model_places(self._data, ()):
            holder[key] = self._noise_model(holder[key], path)

    @property
    def text(self) -> str:
        """Says the same on a machine that lacks the files that this one names."""
        return json.dumps(self._data, indent=0) if self._noise_models else self._text

    def validated(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self._data, context={"locate": self._locate})
        except ValidationError as error:
            lines = (str(self.error(*problem)) for problem in explain(error.errors()))
            raise SettingsError("\n".join(lines)) from None

    def error(self, path: FieldPath, complaint: str) -> SettingsError:
        line = self._root.line_of(path)
        return SettingsError(f"{self._source}, line {line}: {Problem(path, complaint)}")

    def _noise_model(self, given: Any, path: FieldPath) -> str:
        if (known := self._noise_models.get(repr(given))) is None:
            if len(self._noise_models) == MOST_NOISE_MODELS:
                raise self.error(path, f"a file may have {MOST_NOISE_MODELS} different ones")
            try:
                noise.build(known := noise.as_json(_with_numbers(self._content(given))))
            except ValueError as error:
                raise self.error(path, str(error)) from None
            self._noise_models[repr(given)] = known
        try:
            self._budget.spend(0, len(known), 1)
        except Unreadable as error:
            raise self.error(path, str(error)) from None
        return known

    def _content(self, given: Any) -> Any:
        """Of a model that is written out, or quoted as JSON, or named by its file."""
        if not isinstance(given, str):
            return given
        name = "its text"
        try:
            if self._read_beside and not given.lstrip().startswith("{"):
                name, content = self._read_beside(given)
                given = decoded(content)
                self._budget.spend(0, len(given), 1)
            return parsed(given, self._budget).plain()
        except Unreadable as error:
            raise ValueError(f"{name}, line {error.line}: {error}") from None


def _noise_model_places(data: Any, path: FieldPath) -> Iterator[tuple[Any, Any, FieldPath]]:
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _noise_model_places(item, (*path, index))
    for key, value in data.items() if isinstance(data, dict) else ():
        if field_name(key) in _TOWARDS_LINKS:
            yield from _noise_model_places(value, (*path, key))
        elif field_name(key) == "noise_model" and path and value:
            if isinstance(value, list) and field_name(path[-1]) == "sweep":
                yield from ((value, i, (*path, key, i)) for i, item in enumerate(value) if item)
            else:
                yield data, key, (*path, key)


def _with_numbers(data: Any) -> Any:
    """No model of ours says where a noise model has numbers, so whatever looks like one is."""
    if isinstance(data, dict):
        return {key.lower(): _with_numbers(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_with_numbers(item) for item in data]
    for number in (int, float):
        with contextlib.suppress(ValueError, TypeError):
            return number(data)
    return data
