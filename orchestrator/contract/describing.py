"""Gives each key in a JSON Schema the docstring of its field.

pydantic can do this itself, but it then parses every model's source as it is imported, in every command.
"""

import ast
import inspect
import textwrap
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema


def _own_docstrings(cls: type) -> dict[str, str]:
    """Return the docstring of each field that a class itself declares."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    except (OSError, TypeError, SyntaxError):  # a class that was made at run time has no source
        return {}
    docstrings = {}
    for statement, following in pairwise(getattr(definition, "body", ())):
        match statement, following:
            case ast.AnnAssign(target=field), ast.Expr(value=ast.Constant(value=str(text))):
                docstrings[ast.unparse(field)] = inspect.cleandoc(text)
    return docstrings


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Return the docstrings of a model's fields. A subclass's docstring replaces that of its base."""
    classes = model.__mro__[: model.__mro__.index(BaseModel)]
    docstrings = {}
    for cls in reversed(classes):
        docstrings.update(_own_docstrings(cls))
    return docstrings


class Described(GenerateJsonSchema):
    """Generates JSON Schemas in which the docstring of a field is its description."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        document = super().model_schema(schema)
        properties = document.get("properties", {})
        model = schema["cls"]
        for name, text in _docstrings(model).items():
            if name not in model.model_fields:
                continue
            key = model.model_fields[name].alias or name
            if key in properties:
                properties[key].setdefault("description", text)
        return document
