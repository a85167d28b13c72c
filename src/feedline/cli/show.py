"""`feedline show`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from feedline import preview
from feedline.checking.wording import counted
from feedline.cli.options import Source
from feedline.cli.terminal import say
from feedline.data.randomness import Permutation, hash_key
from feedline.errors import UsageError

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def show(
    source: Source,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A PNG, JPEG or WebP file.")] = Path(
        "preview.png"
    ),
    count: Annotated[int, typer.Option("-n", "--n", min=1, max=1024, help="How many samples.")] = 16,
    size: Annotated[int, typer.Option(help="Each picture's longer side, in pixels.")] = 384,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Random samples in place of the first.")] = False,
    seed: Annotated[int, typer.Option(help="Decides all that is random.")] = 0,
) -> None:
    """Draw samples with their boxes, class names, masks and keypoints on one sheet.

    Examples:
      feedline show voc -o boxes.png
      feedline show coco --split val --shuffle -n 9 --size 640
    """
    if output.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{output}: the picture's name must end in one of {', '.join(_SUFFIXES)}")
    data = source.open()
    if shuffle and len(data):
        data = data[Permutation(len(data), hash_key(seed, "show"))[np.arange(min(count, len(data)))]]
    sheet = preview.show(data, n=count, size=size)
    output.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(output, quality=92)
    say(f"Drew {counted(min(count, len(data)), 'sample')} in {output}")
