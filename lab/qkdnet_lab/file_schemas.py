"""The JSON Schemas of the three kinds of file, made from the models that read them.

They are of draft 7, which editors support best. They know the shape and range of each setting;
whether settings fit together, only the models can tell.
"""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from qkdnet_core.settings.fields import MAY_BE_EMPTY
from qkdnet_core.settings.model import Link, Network
from qkdnet_core.settings.model.hardware import IDENTITY
from qkdnet_core.settings.ranges import BOUNDS
from qkdnet_lab.experiments import measures
from qkdnet_lab.experiments.definition import WHAT_ALL_MEANS, Experiment
from qkdnet_lab.scenarios.definition import Scenario

Schema = dict[str, Any]

_DEFINITIONS = "#/definitions/"
_NUMBER_AS_TEXT = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"  # quoted, or 5e7 in YAML 1.1


def file_schema(kind: str) -> Schema:
    schema = {"network": _network, "experiment": _experiment, "scenario": _scenario}[kind]()
    schema["properties"]["$schema"] = {"type": "string", "description": "In JSON: this schema."}
    draft = "http://json-schema.org/draft-07/schema#"
    return {"$schema": draft, "title": f"qkdnet {kind} file", **_tidied(schema)}


def _network() -> Schema:
    schema = _generated(Network)
    printed_id = {"type": "string", "description": "Optional: as `qkdnet check` prints it."}
    schema["definitions"]["Link"]["properties"]["id"] = printed_id
    return schema


def _scenario() -> Schema:
    schema = _generated(Scenario)
    definitions = schema["definitions"]
    definitions["LinkChanges"] = _only(_link_settings(definitions))
    definitions["Event"]["properties"]["set"] |= _reference("LinkChanges")
    return schema


def _experiment() -> Schema:
    """Which settings `link`, `cases` and `sweep` take depends on `measure`."""
    schema = _generated(Experiment)
    definitions, rules = schema["definitions"], []
    for name in measures.NAMES:
        is_default = name == measures.ROUNDS
        settings = (
            _link_settings(definitions)
            if is_default
            else _generated(measures.measure(name).case)["properties"]
        )
        definitions[f"{name}-settings"] = _only(settings)
        definitions[f"{name}-sweep"] = _only(
            {key: _swept(f"{name}-settings", key, setting) for key, setting in settings.items()}
        )
        grid = {
            "link": _reference(f"{name}-settings"),
            "cases": {"items": _reference(f"{name}-settings")},
            "sweep": _reference(f"{name}-sweep"),
        }
        is_chosen: Schema = {"properties": {"measure": {"const": name}}}
        rules.append(
            {
                "if": is_chosen if is_default else is_chosen | {"required": ["measure"]},
                "then": {"properties": grid | {"quick": {"properties": grid}}},
            }
        )
    definitions["ByMeasure"] = {"allOf": rules}
    schema["allOf"] = definitions["Part"]["allOf"] = [_reference("ByMeasure")]
    return schema


def _link_settings(definitions: Schema) -> Schema:
    """Those that can change, with the inner ones under their dotted names too."""
    link = _generated(Link)
    definitions |= link["definitions"]
    settings = {
        name: setting for name, setting in link["properties"].items() if name not in IDENTITY
    }
    groups = {"device": "Device", "device.drift": "Drift", "device.rated": "Rating", "eve": "Eve"}
    for prefix, model in groups.items():
        inner = definitions[model]["properties"]
        settings |= {f"{prefix}.{name}": setting for name, setting in inner.items()}
    return settings


def _swept(settings: str, name: str, setting: Schema) -> Schema:
    one = _reference(f"{settings}/properties/{name}")
    forms = [{"type": "array", "items": one, "minItems": 1}, one]
    forms += [{"const": "all"}] if name in WHAT_ALL_MEANS else []
    return {"description": setting.get("description", ""), "anyOf": forms}


def _only(properties: Schema) -> Schema:
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


def _reference(name: str) -> Schema:
    return {"$ref": _DEFINITIONS + name}


def _generated(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema(
        ref_template=_DEFINITIONS + "{model}", schema_generator=_AsPeopleWrite
    )
    schema["definitions"] = schema.pop("$defs", {})
    return schema


class _AsPeopleWrite(GenerateJsonSchema):
    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        as_text = {"type": ["number", "string"], "pattern": _NUMBER_AS_TEXT}
        return super().float_schema(schema) | as_text

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        as_text = {"type": ["integer", "string"], "pattern": _NUMBER_AS_TEXT}
        return super().int_schema(schema) | as_text

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for name in MAY_BE_EMPTY & generated["properties"].keys():
            setting = generated["properties"][name]
            if "$ref" in setting:
                setting["anyOf"] = [{"$ref": setting.pop("$ref")}]
            if "anyOf" in setting and {"type": "null"} not in setting["anyOf"]:
                setting["anyOf"].append({"type": "null"})
            elif "type" in setting:
                setting["type"] = [setting["type"], "null"]
        return generated


def _tidied(part: Any, is_by_name: bool = False) -> Any:
    """In draft 7's words, and without the titles that only repeat a name."""
    if isinstance(part, list):
        return [_tidied(item) for item in part]
    if not isinstance(part, dict):
        return part
    if is_by_name:
        return {name: _tidied(inner) for name, inner in part.items()}
    words = BOUNDS | {"prefixItems": "items"}
    return {
        words.get(word, word): _tidied(inner, word in ("properties", "definitions"))
        for word, inner in part.items()
        if word != "title"
    }
