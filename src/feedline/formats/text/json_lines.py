"""JSON Lines, and the same objects saved as one JSON array."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feedline.data.findings import Findings
from feedline.errors import DataError
from feedline.formats.text.sheet import ABSENT, Sheet

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[\s\ufeff]*")


def read_json_lines(text: str, file: Path, findings: Findings) -> Sheet:
    is_array = re.match(r"\s*\[\s*\{", text) is not None
    rows, places, unit = [], [], "item" if is_array else "line"
    for number, row in _items(text, file) if is_array else _lines(text, file, findings):
        if isinstance(row, dict):
            rows.append(row)
            places.append(number)
        else:
            cause = f'{json.dumps(row):.40} is not an object, such as {{"text": "..."}}'
            findings.fault("malformed row", file, f"{unit} {number}", cause)
    names = dict.fromkeys(name for row in rows for name in row)
    return Sheet(file, {name: [row.get(name, ABSENT) for row in rows] for name in names}, places, unit)


def _items(text: str, file: Path) -> Iterator[tuple[int, Any]]:
    try:
        return enumerate(_DECODER.decode(text), 1)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file}: not valid JSON ({error})") from None


def _lines(text: str, file: Path, findings: Findings) -> Iterator[tuple[int, Any]]:
    """An object may also spread over several lines, as those that jq prints do."""
    position = counted = 0
    number = 1
    while (start := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        number, counted = number + text.count("\n", counted, start), start
        try:
            row, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too large or too deep")
            findings.fault("malformed row", file, f"line {number}", f"not valid JSON ({cause})")
            position = text.find("\n", start) + 1 or len(text)
        else:
            yield number, row
