"""Typed records as JSON's plain data and back, and their JSON Schema. All of it follows from the type hints."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

Reader = Callable[[Any], Any]
NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
NAMES |= {list: "array", dict: "object"}
LARGEST = 1 << 64


class WrongType(Exception):
    """A value of the wrong type. Each record and list on the way up adds its part of the place."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.place: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(reversed(self.place)) or 'it'} {self.problem}"


def is_record(kind: Any) -> bool:
    return hasattr(kind, "_fields")


def serialize(value: Any, text: Callable[[str], str] = str) -> Any:
    """`text` rewrites every string, the keys of mappings too, but not the names of fields."""
    if is_record(value):
        return {name: serialize(item, text) for name, item in zip(value._fields, value)}
    if isinstance(value, dict):
        return {text(str(key)): serialize(item, text) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [serialize(item, text) for item in value]
    return text(value) if isinstance(value, str) else value


def expect(value: Any, kind: type) -> Any:
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise WrongType(f"should be of type {NAMES[kind]}, not {NAMES[type(value)]}")
    if isinstance(value, int) and abs(value) > LARGEST:
        raise WrongType("is too large a number")
    return value


def at(place: object, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except WrongType as misfit:
        misfit.place.append(str(place))
        raise


@cache
def reader(kind: Any) -> Reader:
    """A function that checks plain data against the type, and builds a value of it."""
    origin, parts = get_origin(kind), get_args(kind)
    if is_record(kind):
        return record_reader(kind)
    if origin is Union:
        return optional_reader(parts[0]) if type(None) in parts else tagged_reader(parts)
    if origin is dict:
        item = reader(parts[1])
        return lambda value: {key: at(key, item, each) for key, each in expect(value, dict).items()}
    if origin is tuple and parts[-1] is ...:
        item = reader(parts[0])
        return lambda value: tuple([at(index, item, each) for index, each in enumerate(expect(value, list))])
    if origin is tuple:
        return row_reader([reader(part) for part in parts])
    if origin is Literal:
        return choice_reader(parts)
    return lambda value: expect(value, kind)


def record_reader(kind: Any) -> Reader:
    """A field that the data lacks takes its default, and one that the record lacks is passed over."""
    fields = {name: reader(hint) for name, hint in get_type_hints(kind).items()}
    required = fields.keys() - kind._field_defaults.keys()

    def read(value: Any) -> Any:
        if absent := required - expect(value, dict).keys():
            raise WrongType(f"lacks {min(absent)}")
        return kind(**{name: at(name, fields[name], item) for name, item in value.items() if name in fields})

    return read


def optional_reader(kind: Any) -> Reader:
    present = reader(kind)
    return lambda value: None if value is None else present(value)


def tagged_reader(records: tuple[Any, ...]) -> Reader:
    """One of several records, told apart by their field `kind`."""
    by_tag = {record._field_defaults["kind"]: record for record in records}
    read_tag = choice_reader(tuple(by_tag))

    def read(value: Any) -> Any:
        tag = at("kind", read_tag, expect(value, dict).get("kind"))
        return reader(by_tag[tag])(value)

    return read


def row_reader(items: list[Reader]) -> Reader:
    def read(value: Any) -> Any:
        if len(expect(value, list)) != len(items):
            raise WrongType(f"should have {len(items)} items")
        return tuple(at(index, item, value[index]) for index, item in enumerate(items))

    return read


def choice_reader(choices: tuple[object, ...]) -> Reader:
    def read(value: Any) -> Any:
        if value not in choices:
            raise WrongType(f"should be one of {', '.join(map(str, choices))}")
        return value

    return read


def schema(kind: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of what `reader(kind)` accepts. Records are added to `definitions`, and referred to."""
    origin, parts = get_origin(kind), get_args(kind)
    if is_record(kind):
        fields = {name: schema(hint, definitions) for name, hint in get_type_hints(kind).items()}
        required = [name for name in fields if name not in kind._field_defaults]
        name = f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"
        definitions[name] = {"type": "object", "properties": fields, "required": required}
        return {"$ref": f"#/$defs/{name}"}
    if origin is Union:
        return {"anyOf": [schema(part, definitions) for part in parts]}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema(parts[1], definitions)}
    if origin is tuple and parts[-1] is ...:
        return {"type": "array", "items": schema(parts[0], definitions)}
    if origin is tuple:
        items = [schema(part, definitions) for part in parts]
        return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
    return {"enum": list(parts)} if origin is Literal else {"type": NAMES[kind]}
