"""The one place where a file's bytes become text."""

import codecs
from pathlib import Path

from feedline import storage
from feedline.errors import DataError

# What Windows saves in, by region, and Unicode. Among all the encodings there are, a short file fits too many.
_COMMON_ENCODINGS = (
    *("utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "gb18030", "cp949", "cp932", "big5", "cp1251"),
)


def read_text(path: Path) -> str:
    """The text of a file in any common encoding, without its byte order mark. Line endings stay as they are."""
    return decode_text(storage.read_bytes(path), path)


def decode_text(content: bytes, path: Path | str) -> str:
    # UTF-16 with no byte order mark can be valid UTF-8, but is full of zeros.
    if b"\0" not in content[:64]:
        try:
            return content.removeprefix(codecs.BOM_UTF8).decode()
        except UnicodeDecodeError:
            pass
    import charset_normalizer

    match = charset_normalizer.from_bytes(content, cp_isolation=list(_COMMON_ENCODINGS)).best()
    if match is None:
        raise DataError(f"{path}: not text in any common encoding; save it as UTF-8")
    return str(match).removeprefix("\ufeff")


def read_start(path: Path | str, size: int = 4096) -> str:
    """The ASCII among a file's first bytes, whatever its encoding: enough to tell formats apart."""
    return storage.read_bytes(Path(path), size).replace(b"\0", b"").decode("ascii", "ignore")
