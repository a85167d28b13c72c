"""Text files as one dataset, held in memory."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from feedline.data.arrays import Indices, offsets_of
from feedline.data.batch import Column
from feedline.data.dataset import Dataset, Rows
from feedline.data.findings import Findings, locate, warn_of
from feedline.data.schema import Classes, Field, Schema
from feedline.data.table import Table
from feedline.data.views import LABEL_FIELDS
from feedline.errors import DataError, UsageError, did_you_mean, listed
from feedline.formats.class_lists import parse_classes
from feedline.formats.text import labels, values
from feedline.formats.text.columns import ColumnChoice, choose_columns
from feedline.formats.text.files import FORMATS, find_files, other_splits, read_sheet, split_of
from feedline.formats.text.sheet import Sheet
from feedline.formats.text.values import TEXT, Faults
from feedline.formats.tree import Tree


@dataclass(frozen=True, eq=False)
class _Places:
    files: Sequence[Path]
    units: Sequence[str]
    owners: Indices
    """[N] each row's file."""
    numbers: Indices

    def of(self, row: int) -> tuple[Path, str]:
        return self.files[self.owners[row]], f"{self.units[self.owners[row]]} {self.numbers[row]}"


class TextTable(Table):
    def __init__(
        self, schema: Schema, columns: Mapping[str, Column], places: _Places, splits: Mapping[str, Rows]
    ) -> None:
        super().__init__(schema, columns, len(places.numbers), splits)
        self._places = places

    def _where(self, index: int) -> str:
        return locate(*self._places.of(index))

    def _lengths(self, field: str) -> Indices | None:
        """A text's length is its number of characters."""
        if self._schema.get(field) == TEXT:
            return np.fromiter(map(len, self._columns[field]), np.int64, len(self))
        return super()._lengths(field)


def open_text(
    paths: Sequence[Path],
    *,
    format: str | None = None,
    schema: Mapping[str, Field | str] | None = None,
    columns: ColumnChoice = None,
    classes: Any = None,
    on_error: str = "raise",
) -> Dataset:
    """The arguments are those of `fl.open`. Every split is there, with one list of classes."""
    if format not in (None, *FORMATS):
        raise UsageError(f"format={format!r} is unknown{did_you_mean(str(format), FORMATS)}; text is {listed(FORMATS)}")
    findings, tree = Findings(on_error), Tree(paths)
    sheets = _filled([read_sheet(file, format, findings) for file in find_files(paths, format)], findings)
    sheets, sources = choose_columns(sheets, columns, [split_of(sheet.file, tree) for sheet in sheets], findings)
    asked = _asked_types(schema, sources)
    label = next((name for name in reversed(LABEL_FIELDS) if name in sources), None)
    if label is None and classes is not None:
        raise UsageError(
            f"`classes` needs a column of labels, and the columns are {listed(sources, 20)}; "
            'say which one holds the classes, as in columns={"text": ..., "label": ...}'
        )

    faults: Faults = {}
    fields, parsed, known = {}, {}, None
    for name, source in sources.items():
        cells = list(chain.from_iterable(sheet.columns[source] for sheet in sheets))
        values.find_absent(cells, faults, source)
        if name == label and asked.get(name, values.INTEGER).dtype.startswith("int"):
            cells = labels.clean_labels(cells, faults, source, keep_names=classes is not None)
            cells, known = _numbered(cells, classes, sheets, source, faults, findings, format)
            field = asked.get(name) or labels.label_field(_usable(cells, faults))
        else:
            field, cells = _typed(name, cells, asked.get(name), sheets, source, faults)
        fields[name], parsed[name] = field, cells

    sizes = [len(sheet.places) for sheet in sheets]
    numbers = np.concatenate([np.asarray(sheet.places, np.int64) for sheet in sheets])
    files, units = [sheet.file for sheet in sheets], [sheet.unit for sheet in sheets]
    places = _Places(files, units, np.repeat(np.arange(len(sheets)), sizes), numbers)
    for name in [name for name in fields if name in asked or name in (label, "text")]:
        values.find_unfit(parsed[name], fields[name], faults, name)
    for row in sorted(faults):
        findings.fault("unusable row", *places.of(row), faults[row])

    keep = np.ones(len(numbers), bool)
    keep[list(faults)] = False
    places = replace(places, owners=places.owners[keep], numbers=numbers[keep])
    typed = {
        name: values.to_column(_usable(parsed[name], faults), field, lambda row: locate(*places.of(row)))
        for name, field in fields.items()
    }
    data = TextTable(Schema(fields, known), typed, places, _splits(places, tree))
    data._findings = tuple(findings.found)
    warn_of(findings.found)
    return data


def _filled(sheets: list[Sheet], findings: Findings) -> list[Sheet]:
    if not any(sheet.places for sheet in sheets):
        cause = f"no row can be read ({findings.found[0]})" if findings.found else "there are no rows"
        raise DataError(f"{listed((sheet.file for sheet in sheets), 2)}: {cause}")
    for sheet in sheets:
        if not sheet.places:
            findings.note("empty file", sheet.file, "", "it has no rows")
    return [sheet for sheet in sheets if sheet.places]


def _asked_types(schema: Mapping[str, Field | str] | None, sources: Mapping[str, str]) -> dict[str, Field]:
    """By field. A type may be given under a field's name or its column's."""
    asked: dict[str, Field] = {}
    for key, field in (schema or {}).items():
        names = [key] if key in sources else [name for name, source in sources.items() if source == key]
        if not names:
            raise UsageError(
                f'`schema` names "{key}"{did_you_mean(key, sources)}; the fields are {listed(sources, 20)}'
            )
        if not isinstance(field, Field | str):
            raise UsageError(f'a type in `schema` is text, such as "text" or "int64[?]", not {field!r}')
        asked |= dict.fromkeys(names, Field.parse(field) if isinstance(field, str) else field)
    return asked


def _usable(cells: list[Any], faults: Faults) -> list[Any]:
    return list(compress(cells, (row not in faults for row in range(len(cells))))) if faults else cells


def _typed(
    name: str, cells: list[Any], asked: Field | None, sheets: Sequence[Sheet], source: str, faults: Faults
) -> tuple[Field, list[Any]]:
    if asked is not None:
        return asked, values.parse_as(cells, asked, faults, source)
    if len(declared := {sheet.types.get(source) for sheet in sheets}) == 1 and (field := declared.pop()) is not None:
        return field, cells
    if name == "text" and any(isinstance(cell, str) for cell in cells):
        return TEXT, values.parse_as(cells, TEXT, faults, source)
    if all(sheet.holds_cells for sheet in sheets):
        cells = values.parse_cells(cells)
    return values.infer_field(_usable(cells, faults)), cells


def _numbered(
    cells: list[Any],
    given: Any,
    sheets: Sequence[Sheet],
    source: str,
    faults: Faults,
    findings: Findings,
    format: str | None,
) -> tuple[list[Any], Classes | None]:
    """Labels as indices into the classes; or as they are, where nothing names classes."""
    stored = sheets[0].class_names.get(source)
    for sheet in sheets:
        if sheet.class_names.get(source) != stored:
            raise DataError(f"{sheet.file}: its class names are not those of {sheets[0].file}; open them apart")
    if given is not None:
        classes = parse_classes(given).for_source(None)
        if stored is not None:
            cells = [stored[cell] if isinstance(cell, int) and 0 <= cell < len(stored) else cell for cell in cells]
    elif stored is not None:
        # Hugging Face marks the rows of a hidden test set with -1.
        return cells, Classes.numbered(stored)
    elif names := set(labels.names_in(_usable(cells, faults))):
        classes = Classes.numbered(sorted(names | _names_in_other_splits(sheets, source, format)))
        for group in labels.spelled_alike(classes.names):
            quoted = " and ".join(f'"{name}"' for name in group)
            findings.note("classes spelled alike", sheets[0].file, "", f"{quoted} are different classes")
    else:
        return cells, None
    return labels.to_indices(cells, classes, faults), classes


def _names_in_other_splits(sheets: Sequence[Sheet], source: str, format: str | None) -> set[str]:
    """So that train.csv and test.csv, opened one by one, number their classes alike even if one lacks a class."""
    names: set[str] = set()
    opened = {sheet.file.resolve() for sheet in sheets}
    for file in {other.resolve() for sheet in sheets for other in other_splits(sheet.file)} - opened:
        with suppress(DataError):
            cells = read_sheet(file, format, Findings("skip")).columns.get(source, [])
            faults: Faults = {}
            names.update(labels.names_in(_usable(labels.clean_labels(cells, faults, source), faults)))
    return names


def _splits(places: _Places, tree: Tree) -> dict[str, Rows]:
    starts = offsets_of(np.bincount(places.owners, minlength=len(places.files))).tolist()
    pieces: dict[str, list[range]] = {}
    for number, file in enumerate(places.files):
        if (split := split_of(file, tree)) is not None:
            pieces.setdefault(split, []).append(range(starts[number], starts[number + 1]))
    return {
        split: ranges[0] if len(ranges) == 1 else np.concatenate([np.arange(r.start, r.stop) for r in ranges])
        for split, ranges in pieces.items()
    }
