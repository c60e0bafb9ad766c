"""The scripted model's embeddings, in the form of OpenAI's API.

A text has the same vector on every machine and day. Each of its words adds to a few places that the word's hash picks,
so a search finds the texts that share words with its query. The vectors know nothing of meaning.
"""

import base64
import hashlib
import math
import re
import struct
from typing import Any

_USUAL_DIMENSIONS = 1536
_DIMENSIONS_BY_MODEL = {"text-embedding-3-large": 3072}
_MOST_DIMENSIONS = 16_384
_PLACES_PER_WORD = 8
_WEIGHT_OF_WHOLE_TEXT = 0.25


def write_embeddings(request: dict[str, Any], model: str, tokens: int) -> dict[str, Any] | None:
    """Return the answer to a request's body, or None if it asks for vectors of an impossible length."""
    dimensions = request.get("dimensions") or _DIMENSIONS_BY_MODEL.get(model, _USUAL_DIMENSIONS)
    if not isinstance(dimensions, int) or not 0 < dimensions <= _MOST_DIMENSIONS:
        return None
    data = []
    for index, text in enumerate(_texts(request.get("input"))):
        packed = struct.pack(f"<{dimensions}f", *_vector(text, dimensions))
        embedding: str | list[float] = list(struct.unpack(f"<{dimensions}f", packed))
        if request.get("encoding_format") == "base64":
            embedding = base64.b64encode(packed).decode()
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    return {"object": "list", "model": model, "data": data, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}


def _texts(given: Any) -> list[str]:
    """The input is one text or a list of them, and a text may be a list of tokens, whose numbers serve as its words."""
    if isinstance(given, list) and not any(isinstance(item, int) for item in given):
        return [str(item) for item in given]
    return [str(given)]


def _vector(text: str, dimensions: int) -> list[float]:
    vector = [0.0] * dimensions
    for word in re.findall(r"\w+", text.casefold()):
        _add(vector, word, 1.0)
    _add(vector, f" {text}", _WEIGHT_OF_WHOLE_TEXT)  # so that the same words in another order are another vector
    length = math.sqrt(math.fsum(value * value for value in vector))
    return [value / length for value in vector]


def _add(vector: list[float], text: str, weight: float) -> None:
    digest = hashlib.shake_128(text.encode(errors="replace")).digest(4 * _PLACES_PER_WORD)
    for place, size in struct.iter_unpack("<Hh", digest):
        vector[place % len(vector)] += weight * (size + 0.5)
