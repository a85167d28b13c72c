"""The dataset that every annotation format becomes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from feedline.data.arrays import Indices
from feedline.data.batch import Batch, Column
from feedline.data.dataset import Rows
from feedline.data.schema import Schema
from feedline.data.table import Table
from feedline.formats.picture_files import PictureFiles
from feedline.pixels.orientation import upright_sizes


class AnnotatedPictures(Table):
    """Annotations in memory; pictures in their files until a read asks for them."""

    def __init__(
        self, schema: Schema, columns: Mapping[str, Column], pictures: PictureFiles, splits: Mapping[str, Rows]
    ) -> None:
        super().__init__(schema, columns, len(pictures.names), splits)
        self._pictures = pictures

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        batch = super()._read(indices, fields)
        if "image" not in batch.schema:
            return batch
        return replace(batch, columns={"image": self._pictures.read(indices, batch.where), **batch.columns})

    def _where(self, index: int) -> str:
        return self._pictures.path(index)

    @cached_property
    def _bytes_per_sample(self) -> float | None:
        known = self._pictures.byte_counts[~self._pictures.embedded]
        return float(known.mean()) if len(known) else None

    def _picture_sizes(self, field: str) -> Indices | None:
        headers = self._pictures.headers
        return upright_sizes(headers[:, :2], headers[:, 2]) if field == "image" else None
