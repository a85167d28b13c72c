"""The one place where a file's bytes become text."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from feedline import storage
from feedline.errors import DataError, listed, warn

_WIDE = ("utf_16_le", "utf_16_be")
# What Windows saves in, by region. Among all the encodings there are, a short file fits too many.
_REGIONAL = ("cp1252", "gb18030", "cp949", "cp932", "big5", "cp1251")
_DOUBLE_BYTE = ("gb18030", "cp949", "cp932", "big5")
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")
_WORD = re.compile(rb"[0-9@-\xff]+")
_MOST_LINES = 2000
_SAMPLE_BYTES = 2048
_CONVINCING_LETTERS = 12


def read_text(path: Path) -> str:
    """The text of a file in any common encoding, without its byte order mark. Line endings stay as they are."""
    return decode_text(storage.read_bytes(path), path)


def decode_text(content: bytes, path: Path | str) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        encoding = next((name for name in ("utf_32", "utf_16") if _decodes(content, name)), None)
    elif _is_wide(content):
        encoding = _detect(content, _WIDE)
    elif (text := _as_stated(content)) is not None:
        return text
    else:
        _refuse_damaged_utf8(content, path)
        encoding = _regional_encoding([content], path)
    if encoding is None:
        raise DataError(f"{path}: not text in any common encoding; save it as UTF-8")
    return content.decode(encoding).removeprefix("\ufeff")


class Texts:
    """Reads files that were saved together. One class name says too little of its encoding; all of them say more."""

    def __init__(self, files: Sequence[str] = ()) -> None:
        self._files = files if len(files) > 1 else ()

    def read(self, file: str) -> str:
        content = _read_quickly(file)
        return content.decode() if content.isascii() and b"\0" not in content else self._decode(content, file)

    def read_utf8(self, file: str) -> bytes:
        """For parsers that take bytes. ASCII, which large files usually are, is not copied."""
        content = _read_quickly(file)
        return content if content.isascii() and not _is_wide(content) else self._decode(content, file).encode()

    def _decode(self, content: bytes, file: str) -> str:
        if not content.isascii() and not _is_marked(content) and (encoding := self._shared_encoding):
            text = _as_stated(content)
            if text is None:
                _refuse_damaged_utf8(content, file)
            # Some double-byte letters are also valid UTF-8: the Chinese for "cat" reads as an è.
            if text is None or (encoding in _DOUBLE_BYTE and max(text) < "\u0800"):
                with suppress(UnicodeDecodeError):
                    return content.decode(encoding)
        return decode_text(content, file)

    @cached_property
    def _shared_encoding(self) -> str | None:
        regional = {}
        for file in self._files:
            with suppress(DataError):
                content = _read_quickly(file)
                if not content.isascii() and not _is_marked(content) and _as_stated(content) is None:
                    _refuse_damaged_utf8(content, file)
                    regional[file] = b"\n".join(_foreign_words([content]))
        return _regional_encoding(list(regional.values()), next(iter(regional))) if regional else None


def _read_quickly(file: str) -> bytes:
    """A Path and a buffer cost more than a small file's read does. They are left to explain a failure."""
    try:
        with io.FileIO(file) as stream:
            return stream.readall()
    except OSError:
        return storage.read_bytes(Path(file))


def _is_marked(content: bytes) -> bool:
    return content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _is_wide(content)


def _is_wide(content: bytes) -> bool:
    """UTF-16 without a byte order mark can be valid UTF-8, but has a zero in every digit, space and line end."""
    start = content[:1024]
    zeros = start[::2].count(0), start[1::2].count(0)
    return max(zeros) > max(1, len(start) / 20) and min(zeros) <= max(zeros) / 4


def _as_stated(content: bytes) -> str | None:
    """As UTF-8, or as its XML declaration says."""
    with suppress(UnicodeDecodeError):
        return content.removeprefix(codecs.BOM_UTF8).decode()
    if declared := _DECLARED.match(content):
        with suppress(UnicodeError, LookupError):
            return content.decode(declared[1].decode()) if b"16" not in declared[1] else None
    return None


def _foreign_words(contents: Iterable[bytes]) -> list[bytes]:
    lines = (line for content in contents for line in io.BytesIO(content) if not line.isascii())
    words = (word for line in islice(lines, _MOST_LINES) for word in _WORD.findall(line) if not word.isascii())
    return list(dict.fromkeys(words))


def _regional_encoding(contents: Sequence[bytes], path: Path | str) -> str | None:
    # Markup and numbers drown the few words that tell, so the detector sees those alone.
    words = _foreign_words(contents)
    sample = b" ".join(words) + b" "
    fitting = [name for name in _REGIONAL if all(_decodes(content, name) for content in contents)]
    if "cp949" in fitting and "gb18030" in fitting:
        # Chinese read as Korean is strewn with ideographs, which Korean itself hardly uses.
        letters = [letter for letter in sample.decode("cp949") if not letter.isascii()]
        if sum("\u4e00" <= letter <= "\u9fff" or letter >= "\uf900" for letter in letters) > len(letters) / 8:
            fitting.remove("cp949")
    encoding = _detect(sample * (1 + _SAMPLE_BYTES // len(sample)), fitting)
    if encoding is None:
        # Too few words for the detector to like any: take the first that fits, and say so.
        encoding = next(iter(fitting), None)
    elif encoding == "cp1252" or len(set(sample.decode(encoding)) - set(map(chr, range(128)))) >= _CONVINCING_LETTERS:
        return encoding
    if encoding is not None:
        shown = listed((f'"{word.decode(encoding)}"' for word in words), 3)
        warn(f"{path}: its encoding is a guess: as {encoding} it has {shown}; if that is wrong, save it as UTF-8")
    return encoding


def _refuse_damaged_utf8(content: bytes, path: Path | str) -> None:
    """Read in another encoding, every sound letter of such a file would turn to nonsense."""
    text = content.decode(errors="replace")
    damaged = text.count("\ufffd")
    if content.startswith(codecs.BOM_UTF8) or len(text) - len(text.encode("ascii", "ignore")) > 4 * damaged:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        raise DataError(f"{path}: UTF-8, apart from bytes in line {line} that are not; correct that line")


def _decodes(content: bytes, encoding: str) -> bool:
    try:
        content.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def _detect(content: bytes, encodings: Sequence[str]) -> str | None:
    import charset_normalizer

    match = charset_normalizer.from_bytes(content, cp_isolation=list(encodings)).best() if encodings else None
    return match.encoding if match else None


def read_start(path: Path | str, size: int = 4096) -> str:
    """The ASCII among a file's first bytes, whatever its encoding: enough to tell formats apart."""
    return _ascii(storage.read_bytes(Path(path), size))


def read_ends(path: Path | str, size: int = 32 << 10) -> str:
    """As `read_start`, with the file's last bytes too: JSON may have its keys in any order."""
    text = read_start(path, size)
    with Path(path).open("rb") as file:
        file.seek(max(size, file.seek(0, os.SEEK_END) - size))
        return text + _ascii(file.read())


def _ascii(content: bytes) -> str:
    return content.replace(b"\0", b"").decode("ascii", "ignore")
