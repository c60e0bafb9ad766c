"""JSON Schemas of the contract and of a scenario, with the kinds and checks that are installed."""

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


def _as_people_write(model: dict[str, Any]) -> None:
    """Any value may be a `${…}`, and an optional key may have nothing after it."""
    for name, field in model.get("properties", {}).items():
        blank = [{"type": "null"}] if name not in model.get("required", ()) or name == "solution" else []
        notes = {key: field.pop(key) for key in ("title", "description", "default") if key in field}
        model["properties"][name] = {**notes, "anyOf": [field, _REFERENCE, *blank]}


def json_schema(file: str, registry: Registry) -> dict[str, Any]:
    checks = list(check_types(registry.checks).values())
    faults = fault_types(registry) if file == "scenario" else {}
    kinds = registry.kinds if file == "contract" else {}
    models: list[Any] = [
        FILES[file],
        *checks,
        *faults.values(),
        *([WorldKeys] if kinds else []),
        *(kind.options_model for kind in kinds.values()),
    ]
    references, document = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models)], schema_generator=Described
    )
    definitions = document["$defs"]

    def definition(model: type[BaseModel]) -> dict[str, Any]:
        found: dict[str, Any] = definitions[references[model, "validation"]["$ref"].rpartition("/")[2]]
        return found

    definitions["CheckSlot"] = {"anyOf": [references[check, "validation"] for check in checks]}
    if faults:
        definitions["FaultSlot"] = {
            "anyOf": [references[fault, "validation"] for fault in dict.fromkeys(faults.values())]
        }
        for name, fault in registry.faults.items():
            definition(fault)["properties"]["kind"] = {"const": name}
    if file == "contract":
        definitions[Provider.__name__]["properties"]["api"]["enum"] = list(registry.protocols)
    for model in definitions.values():
        _as_people_write(model)
    top = definitions.pop(FILES[file].__name__)
    if kinds:
        top["properties"]["worlds"]["anyOf"][0]["additionalProperties"] = {
            "anyOf": [
                {
                    **(options := definition(kind.options_model)),
                    "title": name,
                    "properties": {
                        **definition(WorldKeys)["properties"],
                        **options["properties"],
                        "kind": {"const": name},
                    },
                    "required": ["kind", *options.get("required", ())],
                }
                for name, kind in kinds.items()
            ]
        }
    return {"$schema": GenerateJsonSchema.schema_dialect, **top, "title": f"orch {file}", "$defs": definitions}
