"""Writing GraphML. igraph's writer turns every number into a 15-digit real, and fails on control characters."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from crossedge.storage.export.tables import replacing

_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # XML can't hold these in any form


def write_graphml(
    path: str | Path, vertices: Mapping[str, Sequence[Any]], edges: Sequence[Sequence[int]], lengths: Sequence[float]
) -> None:
    """`vertices` holds each attribute's values, with None or NaN where one is missing."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as stream:
        stream.writelines(line + "\n" for line in _lines(vertices, edges, lengths))


def _lines(
    vertices: Mapping[str, Sequence[Any]], edges: Sequence[Sequence[int]], lengths: Sequence[float]
) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    for at, (name, values) in enumerate(vertices.items()):
        yield f'<key id="v{at}" for="node" attr.name={quoteattr(_legal(name))} attr.type="{_type_of(values)}"/>'
    yield '<key id="length" for="edge" attr.name="length" attr.type="double"/>\n<graph edgedefault="undirected">'
    for vertex, row in enumerate(zip(*vertices.values(), strict=True)):
        data = (
            f'<data key="v{at}">{_text(one)}</data>' for at, one in enumerate(row) if one is not None and one == one
        )
        yield f'<node id="n{vertex}">{"".join(data)}</node>'
    for (source, target), length in zip(edges, lengths, strict=True):
        yield f'<edge source="n{source}" target="n{target}"><data key="length">{length!r}</data></edge>'
    yield "</graph>\n</graphml>"


def _type_of(values: Sequence[Any]) -> str:
    """Some readers hold every number as a real, so integers too long for one are written as text."""
    if all(isinstance(value, float) for value in values):
        return "double"
    return "long" if all(isinstance(value, int) and abs(value) <= 2**53 for value in values) else "string"


def _legal(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)


def _text(value: Any) -> str:
    return escape(_legal(value), {"\r": "&#13;"}) if isinstance(value, str) else repr(value)
