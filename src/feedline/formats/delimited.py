"""Rows of a delimited file, from its header on."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import TypeVar

from feedline.formats.parsing import Malformed

T = TypeVar("T")

_MOST_TITLE_ROWS = 30
_PIECE_LENGTH = 1 << 20
_LINE_END = re.compile(r"\r\n?|\n")


def find_header(text: str, understand: Callable[[list[str]], T | None]) -> tuple[T, str, int] | None:
    """What `understand` makes of the first row that it takes for a header, the delimiter, and the rows above it."""
    lines = list(islice(io.StringIO(text[: 1 << 16], newline=None), _MOST_TITLE_ROWS))
    for skipped, line in enumerate(lines):
        for delimiter in ",;\t|":
            if delimiter in line and (header := understand(next(_rows([line], delimiter), (0, []))[1])) is not None:
                return header, delimiter, skipped
    return None


def read_rows(text: str, delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line number and with its cells stripped."""
    return _rows(chain(["\n"] * skipped, islice(_lines(text), skipped, None)), delimiter)


def _lines(text: str) -> Iterator[str]:
    """A piece at a time, since StringIO takes four bytes a character."""
    start = 0
    while start < len(text):
        end = found.end() if (found := _LINE_END.search(text, start + _PIECE_LENGTH)) else len(text)
        yield from io.StringIO(text[start:end], newline=None)
        start = end


def _rows(lines: Iterator[str] | list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise Malformed(f"not valid CSV ({error})", f"line {reader.line_num}") from None
