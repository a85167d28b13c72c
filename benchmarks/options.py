"""The flags that the benchmarks of loading share."""

import argparse
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from benchmarks.contenders import CONTENDERS
from benchmarks.corpus import Photo, coco_photos

Number = TypeVar("Number", int, float)


def at_least(least: Number) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not least <= (value := type(least)(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be {least} or more, not {text}")
        return value

    return number


def make_parser(name: str, description: str | None, contenders: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
    add = parser.add_argument
    if default := list(contenders):
        add("--contenders", nargs="+", choices=CONTENDERS, default=default, help="default: %(default)s")
    add(
        "--photos",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared" / "data" / "coco2017",
        help="a COCO folder: annotations/instances_SPLIT.json and SPLIT/*.jpg (default: ../shared/data/coco2017)",
    )
    add("--scratch", type=_folder, help="where the corpus lies during the run (default: the temporary folder)")
    add("--json", action="store_true", help="print JSON instead of Markdown")
    return parser


def read_photos(parser: argparse.ArgumentParser, folder: Path, most: int) -> list[Photo]:
    try:
        photos = coco_photos(folder, most)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"{folder} cannot be read as COCO: {type(error).__name__}: {error}")
    if not photos:
        parser.error(f"{folder} has no annotations/instances_*.json with boxes; name a COCO folder with --photos")
    return photos


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text).resolve()
