"""JSON Schemas of the contract and of a scenario, with the kinds and checks that are installed."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from orchestrator.registry import Registry

from .checks import check_types
from .describing import Described
from .faults import fault_types
from .model import ContractFile, WorldKeys
from .models import Provider
from .scenario import ScenarioFile

SCHEMAS = ".orch/schemas"
FILES: dict[str, type[BaseModel]] = {"contract": ContractFile, "scenario": ScenarioFile}

_REFERENCE = {"type": "string", "pattern": r"\$\{.+\}"}


class _Definitions:
    """The schemas of some models, and of every model that they refer to."""

    def __init__(self, models: list[type[BaseModel]]) -> None:
        self._references, document = models_json_schema(
            [(model, "validation") for model in dict.fromkeys(models)], schema_generator=Described
        )
        self.by_name: dict[str, dict[str, Any]] = document["$defs"]

    def of(self, model: type[BaseModel]) -> dict[str, Any]:
        """Return a model's schema itself, so that it can be changed."""
        name = self._references[model, "validation"]["$ref"].rpartition("/")[2]
        return self.by_name[name]

    def any_of(self, models: Iterable[type[BaseModel]]) -> dict[str, Any]:
        """Return a schema that accepts any of these models."""
        return {"anyOf": [self._references[model, "validation"] for model in models]}

    def allow_references_and_blanks(self) -> None:
        """Let any value be a `${…}`, and let an optional key have nothing after it."""
        for schema in self.by_name.values():
            for name, field in schema.get("properties", {}).items():
                notes = {key: field.pop(key) for key in ("title", "description", "default") if key in field}
                choices = [field, _REFERENCE]
                if name not in schema.get("required", ()) or name == "solution":
                    choices.append({"type": "null"})
                schema["properties"][name] = {**notes, "anyOf": choices}


def json_schema(file: str, registry: Registry) -> dict[str, Any]:
    """Return the JSON Schema of one of the `FILES`."""
    define = {"contract": _contract_definitions, "scenario": _scenario_definitions}[file]
    definitions = define(registry)
    top = definitions.pop(FILES[file].__name__)
    return {"$schema": GenerateJsonSchema.schema_dialect, **top, "title": f"orch {file}", "$defs": definitions}


def _scenario_definitions(registry: Registry) -> dict[str, dict[str, Any]]:
    checks = check_types(registry.checks).values()
    faults = dict.fromkeys(fault_types(registry).values())  # several kinds share a model
    definitions = _Definitions([ScenarioFile, *checks, *faults])
    definitions.by_name["CheckSlot"] = definitions.any_of(checks)
    definitions.by_name["FaultSlot"] = definitions.any_of(faults)
    for name, fault in registry.faults.items():
        definitions.of(fault)["properties"]["kind"] = {"const": name}
    definitions.allow_references_and_blanks()
    return definitions.by_name


def _contract_definitions(registry: Registry) -> dict[str, dict[str, Any]]:
    checks = check_types(registry.checks).values()
    options_models = {name: kind.options_model for name, kind in registry.kinds.items()}
    models: list[type[BaseModel]] = [ContractFile, *checks]
    if options_models:
        models += [WorldKeys, *options_models.values()]
    definitions = _Definitions(models)
    definitions.by_name["CheckSlot"] = definitions.any_of(checks)
    definitions.by_name[Provider.__name__]["properties"]["api"]["enum"] = list(registry.protocols)
    definitions.allow_references_and_blanks()
    if options_models:
        shared = definitions.of(WorldKeys)
        worlds = [_world_schema(name, shared, definitions.of(model)) for name, model in options_models.items()]
        worlds_mapping = definitions.of(ContractFile)["properties"]["worlds"]["anyOf"][0]
        worlds_mapping["additionalProperties"] = {"anyOf": worlds}
    return definitions.by_name


def _world_schema(kind: str, shared: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of a world of one kind: the keys that all kinds share, and the options of this one."""
    return {
        **options,
        "title": kind,
        "properties": {**shared["properties"], **options["properties"], "kind": {"const": kind}},
        "required": ["kind", *options.get("required", ())],
    }
