import socket

import pytest

from orchestrator.formats import json_schema

OPTIONAL_TEXT = {"anyOf": [{"type": "string", "enum": ["a", None]}, {"oneOf": [{"type": ["integer", "null"]}]}, True]}
TOOL = {
    "properties": {
        "id": {"type": "integer", "minimum": 5},
        "size": {"enum": ["s", "m"]},
        "note": {"oneOf": [{"type": "string", "maxLength": 1}, {"type": "string"}]},
        "lines": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["id"],
}


def test_alternatives_are_read_at_any_depth():
    assert json_schema.types_of(OPTIONAL_TEXT) == {"string", "integer"}
    assert json_schema.choices_of(OPTIONAL_TEXT) == ["a"]
    assert json_schema.is_nullable(OPTIONAL_TEXT)
    assert not json_schema.is_nullable({"type": "string", "description": "never null"})


@pytest.mark.parametrize("schema", [None, True, {"anyOf": 5, "type": 3, "properties": [], "enum": "ab"}])
def test_a_part_of_the_wrong_shape_counts_as_absent(schema):
    assert json_schema.types_of(schema) == set()
    assert json_schema.properties_of(schema) == {}
    assert json_schema.choices_of(schema) == []


def test_a_reference_may_have_escapes_and_indexes():
    assert json_schema.look_up("#/a~1b/c%20d/1", {"a/b": {"c d": [1, 2]}}) == 2


@pytest.mark.parametrize("reference", ["#/b", "#/a/x", "#/a/7", "#/a/0/x", "#anchor", "other.json#/a"])
def test_a_reference_to_nothing_is_a_lookup_error(reference):
    with pytest.raises(LookupError):
        json_schema.look_up(reference, {"a": [1]})


def test_nothing_that_a_schema_points_to_is_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        remote = {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}
        assert json_schema.simplest(remote, {}) == {}
        assert not json_schema.misfits({"a": 1}, {"properties": {"a": remote}})
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("folder", ["$defs", "definitions"])
def test_the_simplest_case_is_found_behind_references_and_null(folder):
    root = {folder: {"Size": {"type": ["null", "string"]}, "Loop": {"$ref": f"#/{folder}/Loop"}}}
    optional = {"anyOf": [{"type": "null"}, {"$ref": f"#/{folder}/Size"}]}
    assert json_schema.simplest(optional, root) == {"type": "string"}
    assert json_schema.simplest({"$ref": f"#/{folder}/Loop"}, root) == {}


def test_a_reference_made_from_pydantics_ref_template_is_found_among_the_definitions():
    root = {"$defs": {"Size": {"enum": ["S", "M"]}}}
    assert json_schema.simplest({"$ref": "#/components/schemas/Size"}, root) == {"enum": ["S", "M"]}


@pytest.mark.parametrize(
    ("args", "is_misfit"),
    [
        ({"id": 1}, False),
        ({"id": 1.0, "size": None, "note": "x", "lines": ["within is the tool's business"]}, False),
        ({}, True),
        ({"id": None}, True),
        ({"id": True}, True),
        ({"id": "1"}, True),
        ({"id": 1, "size": "xl"}, True),
        ({"id": 1, "note": 2}, True),
        ({"id": 1, "colour": None}, True),
    ],
)
def test_arguments_misfit_by_name_type_or_choice(args, is_misfit):
    assert json_schema.misfits(args, TOOL) == is_misfit
