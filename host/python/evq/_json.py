"""Payloads and results as JSON text."""

import json
from typing import Any

from ._errors import InvalidError

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))

# The default of a payload, since None stands for JSON's null.
EMPTY: Any = {}


def encode(value: object) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        remedy = "give dicts, lists, texts, finite numbers, booleans and None"
        raise InvalidError(f"the value is not JSON: {error}", remedy) from error


def decode(text: str | None) -> Any:
    return None if text is None else json.loads(text)
