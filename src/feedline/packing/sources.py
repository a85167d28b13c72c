"""What is being packed, as a stream of batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.data.arrays import Indices, is_tensor
from feedline.data.batch import Batch
from feedline.data.dataset import Dataset
from feedline.data.image import Image
from feedline.data.samples import Sample
from feedline.data.schema import Schema
from feedline.errors import DataError, UsageError
from feedline.packing.settling import exact_batch, schema_of

_BYTES_PER_TASK = 16 << 20
_MOST_SAMPLES_PER_TASK = 4096
_MOST_DICTS_PER_TASK = 512
_TASKS_FETCHED_AHEAD = 4
_SAMPLES_OF_UNKNOWN_SIZE = 32
_USUAL_PICTURE_BYTES = 128 << 10


@dataclass(frozen=True, eq=False)
class Task:
    """Samples that one thread reads and encodes."""

    positions: Indices
    read: Callable[[Indices], Batch]
    """Takes rows of `positions`."""


def task_starts(data: Dataset) -> range:
    size = data._bytes_per_sample
    step = int(min(max(_BYTES_PER_TASK / size, 1), _MOST_SAMPLES_PER_TASK)) if size else _SAMPLES_OF_UNKNOWN_SIZE
    return range(0, len(data), step)


def dataset_tasks(data: Dataset, starts: range | None = None) -> Iterator[Task]:
    """One for each of `starts`, or enough for all samples."""
    starts = task_starts(data) if starts is None else starts
    expected, end = starts.start, min(starts.stop, len(data))
    for start in starts:
        if data._blocks is not None and expected < (horizon := min(start + _TASKS_FETCHED_AHEAD * starts.step, end)):
            data._expect(np.arange(expected, horizon))
            expected = horizon
        yield _read_task(data, np.arange(start, min(start + starts.step, end)))


def _read_task(data: Dataset, positions: Indices) -> Task:
    return Task(positions, lambda rows: data._read(positions[rows]))


class Dicts:
    """Users' code makes these samples, so they are fetched one by one, in order, on the calling thread."""

    def __init__(self, source: Any, skips: bool) -> None:
        if isinstance(source, str | bytes | Mapping) or not (isinstance(source, Iterable) or _is_indexed(source)):
            hint = "; for files, pass fl.open(path)" if not isinstance(source, Mapping) else ""
            raise UsageError(f"pack takes a dataset or an iterable of dicts, not {type(source).__name__}{hint}")
        self._source, self._skips = source, skips
        self.left_out: dict[int, str] = {}
        self.known: Schema | None = None
        """What the samples' own dataset says of them."""

    def tasks(self) -> Iterator[Task]:
        samples: list[Mapping[str, Any]] = []
        positions, places, size = [], [], 0
        for position, sample in self._numbered():
            if not isinstance(sample, Mapping):
                raise UsageError(f"pack needs samples that are dicts, but sample {position} is {type(sample).__name__}")
            if isinstance(sample, Sample) and self.known is None:
                self.known = sample.schema
            if isinstance(sample, Sample) and self.known and sample.schema.classes != self.known.classes:
                raise DataError(f"{sample.origin}: its classes differ from those of the samples before it")
            positions.append(position)
            places.append(sample.origin if isinstance(sample, Sample) else f"sample {position}")
            try:
                size += sum(map(_weight, sample.values()))
                samples.append({name: _snapshot(value) for name, value in sample.items()})
            except RecursionError:
                raise DataError(f"{places[-1]}: a list in it holds itself, or is nested too deeply to pack") from None
            if size >= _BYTES_PER_TASK or len(samples) == _MOST_DICTS_PER_TASK:
                yield self._task(samples, positions, places)
                samples, positions, places, size = [], [], [], 0
        if samples:
            yield self._task(samples, positions, places)

    def _numbered(self) -> Iterator[tuple[int, Any]]:
        if not isinstance(self._source, Dataset) and isinstance(self._source, Iterable):
            yield from enumerate(self._source)
            return
        for position in range(len(self._source)):
            try:
                sample = self._source[position]
            except DataError as error:
                if not self._skips:
                    raise
                self.left_out[position] = str(error)
            else:
                yield position, sample

    def _task(self, samples: list[Mapping[str, Any]], positions: list[int], places: list[str]) -> Task:
        known = self.known

        def read(rows: Indices) -> Batch:
            chosen, where = [samples[row] for row in rows], [places[row] for row in rows].__getitem__
            return exact_batch(chosen, schema_of(chosen, known, where), where)

        return Task(np.array(positions), read)


def _is_indexed(source: Any) -> bool:
    return hasattr(source, "__len__") and hasattr(source, "__getitem__")


def _snapshot(value: Any) -> Any:
    """A generator may fill the same array or list again for its next sample."""
    if isinstance(value, np.ndarray):
        # np.array([]) is float64 only for want of anything better.
        return [] if value.shape == (0,) and value.dtype == np.float64 else value.copy()
    if isinstance(value, list | tuple) and value and type(value[0]) is int and _needs_uint64(value):
        return np.array(value, np.uint64)
    if isinstance(value, list):
        return [_snapshot(item) for item in value] if value and isinstance(value[0], list | np.ndarray) else value[:]
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Image) and isinstance(value._content, np.ndarray):
        return Image(value._content.copy())
    return value.detach().clone() if is_tensor(value) else value


def _needs_uint64(items: Sequence[Any]) -> bool:
    """NumPy would round such a list to floats."""
    return set(map(type, items)) == {int} and 1 << 63 <= max(items) < 1 << 64 and min(items) >= 0


def _weight(value: Any) -> int:
    """Roughly the memory that a value takes."""
    if isinstance(value, Image):
        return _weight(value._content) if isinstance(value._content, bytes | np.ndarray) else _USUAL_PICTURE_BYTES
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, list | tuple):
        return len(value) * _weight(value[0]) if value else 0
    return int(getattr(value, "nbytes", 3 * value.width * value.height if hasattr(value, "getpixel") else 8))
