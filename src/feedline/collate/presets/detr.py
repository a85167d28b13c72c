"""The collate for Hugging Face's DETR family."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline.collate.presets import boxes
from feedline.collate.presets.base import Rendered, padded
from feedline.collate.presets.gathering import PictureKey
from feedline.collate.presets.geometry import GEOMETRY, Geometry, geometry_of
from feedline.collate.presets.objects import ObjectPreset
from feedline.collate.presets.restoring import Predictions, check_one_each, geometry_in, numbers_of, restore
from feedline.data.arrays import Array
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.data.ragged import Ragged
from feedline.data.schema import Field
from feedline.errors import UsageError
from feedline.transforms.arguments import Colour
from feedline.transforms.base import Transform
from feedline.transforms.normalizing import Normalize

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_UNPADDED = "_unpadded_sizes"
# These have a last logit for "no object"; the later members of the family score each class on its own.
_SOFTMAX_MODELS = ("Detr", "Yolos", "TableTransformer")


class Detr(ObjectPreset):
    """`pixel_values`, `pixel_mask` and `labels`, as Hugging Face's image processors give them; resize with transforms.

    `normalize` is True for DETR (ImageNet's figures), False for RT-DETR, or (mean, std). `relative_to` is what boxes
    are shares of where pictures differ in size: the "picture" without its padding, or the padded "canvas". None does as
    the processors do: labels are shares of the canvas, and a normalising model's outputs shares of the picture.
    """

    _takes = ("image_id", "boxes", "labels", "area", "iscrowd", "masks")

    def __init__(
        self,
        normalize: bool | tuple[Colour, Colour],
        *,
        relative_to: str | None = None,
        masks: bool | None = None,
        transforms: Iterable[Transform] = (),
        dtype: Any = "float32",
        to: str = "torch",
        channels_last: bool = False,
        image: PictureKey = None,
    ) -> None:
        super().__init__(masks, transforms, dtype, to, channels_last, image)
        self._refuse_normalizing("C.Detr normalises as its argument `normalize` says")
        if not isinstance(normalize, bool) and not (isinstance(normalize, tuple | list) and len(normalize) == 2):
            raise UsageError(f"normalize is True (DETR), False (RT-DETR) or (mean, std), not {normalize!r}")
        if relative_to not in (None, "picture", "canvas"):
            raise UsageError(f'relative_to is "picture", "canvas" or None, not {relative_to!r}')
        self._normalize = Normalize(*(_IMAGENET if normalize is True else normalize)) if normalize else None
        self._labels_in_picture = relative_to == "picture"
        self._outputs_in_picture = bool(normalize) if relative_to is None else relative_to == "picture"

    def restore(self, predictions: Predictions, targets: Any) -> list[dict[str, Any]]:
        """One dict a picture, in its original pixels. `targets` is the batch, or its `labels`.

        `predictions` is the model's output; or one dict a picture, in the form of `labels` or with `boxes` as corners
        in the pixels of the batch.
        """
        if isinstance(targets, Mapping):
            targets = targets.get("labels")
        if isinstance(predictions, Mapping) and "logits" in predictions and "pred_boxes" in predictions:
            found, in_picture = self._decoded(predictions), self._outputs_in_picture
        else:
            found, in_picture = predictions, self._labels_in_picture
        check_one_each(found, targets)
        geometries = [geometry_in(target, row) for row, target in enumerate(targets)]
        return restore([_in_pixels(*pair, in_picture) for pair in zip(found, geometries, strict=True)], targets)

    def _decoded(self, outputs: Mapping[str, Any]) -> list[dict[str, Array]]:
        kind = type(outputs).__name__
        softmax = kind.startswith(_SOFTMAX_MODELS) if kind.endswith("Output") else self._normalize is not None
        decoded = []
        for row, logits in enumerate(numbers_of(outputs["logits"])):
            queries, labels, scores = _by_softmax(logits) if softmax else _by_sigmoid(logits)
            found = {"class_labels": labels, "scores": scores, "boxes": numbers_of(outputs["pred_boxes"][row])[queries]}
            if "pred_masks" in outputs:
                found["masks"] = _sigmoid(numbers_of(outputs["pred_masks"][row])[queries])
            decoded.append(found)
        return decoded

    def _checked(self, batch: Batch) -> Batch:
        batch = super()._checked(batch)
        boxes.check_labels(batch, 0, "is no class to DETR, whose labels count from 0")
        return boxes.without_crowds(boxes.within_pictures(batch))

    def _transformed(self, batch: Batch, context: Context) -> Batch:
        batch = super()._transformed(batch, context)
        return batch if self._normalize is None else self._normalize.apply(batch, context)

    def _arranged(self, batch: Batch) -> Batch:
        batch = boxes.with_area_and_crowds(batch).with_column(_UNPADDED, batch["image"].sizes, Field("int64", (2,)))
        # The processors pad with zeros after they normalise.
        return padded(batch, 0 if self._normalize is None else np.multiply(self._normalize.mean, 255).tolist())

    def _finish(self, rendered: Rendered) -> dict[str, Any]:
        batch, pixels = rendered
        assert pixels is not None
        sizes = batch[_UNPADDED] if self._labels_in_picture else batch["image"].sizes
        columns = {
            "class_labels": batch["labels"],
            "boxes": Ragged(boxes.to_shares(batch["boxes"], sizes), batch["boxes"].offsets),
            **{name: batch[name] for name in ("area", "iscrowd", "masks", "image_mask") if name in batch},
            "size": sizes.copy(),
            "orig_size": batch["image"].original_sizes.copy(),
            GEOMETRY: geometry_of(batch, None, batch[_UNPADDED]),
        }
        if "image_id" in batch:
            columns["image_id"] = batch["image_id"] if batch["image_id"].dtype == object else batch["image_id"][:, None]
        return {
            "pixel_values": self._deliver_pixels(pixels),
            "pixel_mask": self._deliver(batch["_pixel_mask"]),
            "labels": self._targets(batch, {name: self._rows(column) for name, column in columns.items()}),
        }

    def _render(self, planned: Any) -> Rendered:
        batch, pixels = super()._render(planned)
        real = np.zeros((len(batch), *batch["image"].sizes[0]), np.int64)
        for mask, (height, width) in zip(real, batch[_UNPADDED].tolist(), strict=True):
            mask[:height, :width] = 1
        return batch.with_column("_pixel_mask", real, Field("int64", real.shape[1:])), pixels


def _in_pixels(found: Any, geometry: Geometry, in_picture: bool) -> Any:
    if not isinstance(found, Mapping) or "boxes" not in found:
        return found
    given = numbers_of(found["boxes"])
    if "class_labels" not in found:
        if given.size and given.max() < 2:
            raise UsageError(
                "these boxes are shares of the picture, not pixels; pass restore the model's output itself"
            )
        return found
    others = {name: value for name, value in found.items() if name not in ("class_labels", "size", "orig_size")}
    size = geometry.unpadded_size if in_picture else geometry.canvas_size
    return {**others, "labels": found["class_labels"], "boxes": boxes.from_shares(given, size)}


def _by_softmax(logits: Array) -> tuple[Array, Array, Array]:
    """The queries, labels and scores of the detections: each query's best class."""
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares = (powers / powers.sum(axis=1, keepdims=True))[:, :-1]
    return np.arange(len(logits)), shares.argmax(axis=1), shares.max(axis=1)


def _by_sigmoid(logits: Array) -> tuple[Array, Array, Array]:
    """The best pairs of query and class, as many as there are queries."""
    best = np.argsort(-logits, axis=None, kind="stable")[: len(logits)]
    return best // logits.shape[1], best % logits.shape[1], _sigmoid(logits.flat[best])


def _sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))
