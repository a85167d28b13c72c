"""The dataset that every annotation format becomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from feedline.data.arrays import Array, Indices
from feedline.data.batch import Batch, Column
from feedline.data.ragged import Ragged
from feedline.data.schema import Schema
from feedline.data.splits import Rows
from feedline.data.table import Table
from feedline.formats.picture_files import PictureFiles
from feedline.pixels.orientation import upright_sizes


@dataclass(frozen=True)
class Origins:
    """Where the objects are stated."""

    files: Array
    """[N]: each sample's annotation file."""
    numbers: Ragged
    unit: str
    """With a number, an object's place in that file, as in "line 3"."""


class AnnotatedPictures(Table):
    """Annotations in memory; pictures in their files until a read asks for them."""

    def __init__(
        self,
        schema: Schema,
        columns: Mapping[str, Column],
        pictures: PictureFiles,
        splits: Mapping[str, Rows],
        origins: Origins | None,
    ) -> None:
        super().__init__(schema, columns, len(pictures.names), splits)
        self._pictures, self._origins = pictures, origins

    def __getstate__(self) -> dict[str, object]:
        """Workers only read samples, so what a check needs stays behind."""
        return {name: value for name, value in vars(self).items() if name != "_row_of"} | {"_origins": None}

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        batch = super()._read(indices, fields)
        if "image" not in batch.schema:
            return batch
        return replace(batch, columns={"image": self._pictures.read(indices, batch.where), **batch.columns})

    def _where(self, index: int) -> str:
        return self._pictures.path(index)

    def _where_annotated(self, picture: str, item: int) -> tuple[str, str]:
        """The file and the place that state one of a picture's objects."""
        if self._origins is None:
            return picture, f"object {item + 1}"
        row = self._row_of[picture]
        return self._origins.files[row], f"{self._origins.unit} {self._origins.numbers[row][item]}"

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {self._where(row): row for row in range(len(self))}

    @cached_property
    def _bytes_per_sample(self) -> float | None:
        known = self._pictures.byte_counts[~self._pictures.embedded]
        return float(known.mean()) if len(known) else None

    def _picture_sizes(self, field: str) -> Indices | None:
        headers = self._pictures.headers
        return upright_sizes(headers[:, :2], headers[:, 2]) if field == "image" else None
