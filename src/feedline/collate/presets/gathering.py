"""Finding the picture and the annotations in a list of samples."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.data.batch import Batch
from feedline.data.inference import infer_schema
from feedline.data.samples import Sample, from_samples
from feedline.errors import UsageError


def gather_detection(samples: Sequence[Any]) -> Batch:
    """From dicts with `image` and `boxes`, or from (image, target) pairs."""
    flat = [_flattened(sample, row) for row, sample in enumerate(samples)]
    origins = [getattr(sample, "origin", f"sample {row} of the batch") for row, sample in enumerate(samples)]
    schemas = [sample.schema for sample in samples if isinstance(sample, Sample)]
    known = schemas[0] if schemas else None
    if known is not None and any(schema.classes != known.classes for schema in schemas):
        raise UsageError("the samples come from datasets whose classes differ; open them with the same `classes`")
    return from_samples(flat, infer_schema(flat, known), origins.__getitem__)


def _flattened(sample: Any, row: int) -> Mapping[str, Any]:
    if isinstance(sample, Mapping):
        return sample
    if isinstance(sample, tuple | list) and len(sample) == 2 and isinstance(sample[1], Mapping):
        return {"image": sample[0], **sample[1]}
    raise UsageError(
        f'sample {row} of the batch is a {type(sample).__name__}; detection takes a dict with "image" and "boxes", '
        "or an (image, target) pair"
    )
