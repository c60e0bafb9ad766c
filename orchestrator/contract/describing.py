"""Gives each key in a JSON Schema the docstring of its field.

pydantic can do this itself, but it then parses every model's source as it is imported, in every command.
"""

import ast
import inspect
import textwrap
from contextlib import suppress
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    found = {}
    for owner in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        with suppress(OSError, TypeError, SyntaxError):
            for field, after in pairwise(
                getattr(ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0], "body", ())
            ):
                text = getattr(getattr(after, "value", None), "value", None) if isinstance(after, ast.Expr) else None
                if isinstance(field, ast.AnnAssign) and isinstance(text, str):
                    found[ast.unparse(field.target)] = inspect.cleandoc(text)
    return found


class Described(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> dict[str, Any]:
        document, model = super().model_schema(schema), schema["cls"]
        for name, text in _docstrings(model).items():
            key = (model.model_fields[name].alias or name) if name in model.model_fields else None
            if key in document.get("properties", ()):
                document["properties"][key].setdefault("description", text)
        return document
