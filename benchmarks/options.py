"""The flags that the benchmarks share, and what they name: the photographs and the scratch folder."""

import argparse
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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


def bare_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)


def make_parser(name: str, description: str | None, contenders: Iterable[str] = ()) -> argparse.ArgumentParser:
    """With --photos, --scratch and --json, and with --contenders if some are chosen by default."""
    parser = bare_parser(name, description)
    if default := list(contenders):
        parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=default, help="default: %(default)s")
    parser.add_argument(
        "--photos",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared" / "data" / "coco2017",
        help="a COCO folder: annotations/instances_SPLIT.json and SPLIT/*.jpg (default: ../shared/data/coco2017)",
    )
    add_scratch(parser)
    add_json(parser)
    return parser


def add_turns(parser: argparse.ArgumentParser, rounds: int, seconds: float | None = None) -> None:
    """--rounds, and --seconds where a turn lasts for a time."""
    add = parser.add_argument
    add("--rounds", type=at_least(1), default=rounds, help="turns for each contender (default: %(default)s)")
    if seconds is not None:
        add("--seconds", type=at_least(0.1), default=seconds, help="timed length of a turn (default: %(default)s)")


def add_records(
    parser: argparse.ArgumentParser, default: int = 2000, least: int = 64, meaning: str = "pictures in the corpus"
) -> None:
    parser.add_argument("--records", type=at_least(least), default=default, help=f"{meaning} (default: %(default)s)")


def add_scratch(parser: argparse.ArgumentParser) -> None:
    meaning = "where the corpus lies during the run (default: the temporary folder)"
    parser.add_argument("--scratch", type=_folder, help=meaning)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="feedline-benchmark-", dir=parent) as folder:
        yield Path(folder)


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
