"""Reads the objects of a long JSON list as they arrive, so that the list is never in memory."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator

from corepin.api.base import Object

_BETWEEN = re.compile(r"[^\s,]|\Z")


def array_items(chunks: Iterable[bytes], field: str) -> Iterator[Object]:
    """Yields the objects in the first array with this name. Raises ValueError if the array doesn't end."""
    texts, decode = codecs.iterdecode(chunks, "utf-8"), json.JSONDecoder().raw_decode

    def more() -> str:
        if (text := next(texts, None)) is None:
            raise ValueError("the list is incomplete")
        return text

    buffer = ""
    while not (start := re.search(rf'"{field}"\s*:\s*(\[|null)', buffer)):
        buffer += more()
    position = start.end()
    while start[1] == "[":
        position = next(_BETWEEN.finditer(buffer, position)).start()
        if buffer.startswith("]", position):
            return
        try:
            item, position = decode(buffer, position)
        except ValueError:  # Only a part of the object has arrived.
            buffer, position = buffer[position:] + more(), 0
        else:
            yield item
