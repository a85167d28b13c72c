"""The one place where a file's bytes become text."""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from feedline import storage
from feedline.errors import DataError, listed, warn
from feedline.formats.regional_encodings import DOUBLE_BYTE, is_western_word, likelihood, ranked, scripts_of

_WIDE = ("utf_16_le", "utf_16_be")
# Files that declare these are written in Windows' larger sets.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949", "shift_jis": "cp932", "iso8859-1": "cp1252"}
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w-]+)""")
_WORD = re.compile(rb"[0-9@-\xff]+")
# A word within a sentence, as in "questo è", is not a name.
_BESIDE_A_WORD = re.compile(rb"[A-Za-z] [\x80-\xff]|[\x80-\xff] [A-Za-z]")
# Latin-1, Greek or Cyrillic, unmixed. Any other doubtful word is likelier Chinese or Korean.
_COMMON_UTF8 = re.compile(r"[\0-\xff]+|[\d_\u0391-\u03c9]+|[\d_\u0401-\u0451]+")
_MOST_DOUBTFUL_WORDS = 3
_LIKELY, _CERTAIN = 0.6, 0.9
_MOST_LINES = 2000
_SAMPLE_BYTES = 2048
_CONVINCING_LETTERS = 12


def read_text(path: Path) -> str:
    """The text of a file in any common encoding, without its byte order mark. Line endings stay as they are."""
    return decode_text(storage.read_bytes(path), path)


def decode_text(content: bytes, path: Path | str) -> str:
    return Texts().decode(content, path)


class Texts:
    """Reads files that were saved together. One class name says too little of its encoding; all of them say more.

    `files` and `names` are asked only when an encoding is in doubt. `names` gives text that the files may well hold.
    """

    def __init__(self, files: Callable[[], Iterable[str]] = tuple, names: Callable[[], Iterable[str]] = tuple) -> None:
        self._files, self._names = files, names
        self._verdicts: dict[tuple[bytes, ...], str | None] = {}

    def read(self, file: str | Path) -> str:
        return self.decode(_read_quickly(file), file)

    def read_utf8(self, file: str) -> bytes:
        """For parsers that take bytes. ASCII, which large files usually are, is not copied."""
        content = _read_quickly(file)
        return content if content.isascii() and not _is_wide(content) else self.decode(content, file).encode()

    def decode(self, content: bytes, path: Path | str) -> str:
        if content.isascii() and b"\0" not in content:
            return content.decode()
        encoding = _stated_encoding(content, path)
        if encoding is None:
            encoding = self._infer(content, path)
        if encoding is None or not _decodes(content, encoding):
            raise DataError(f"{path}: not text in any common encoding; save it as UTF-8")
        return content.decode(encoding).removeprefix("\ufeff")

    def _infer(self, content: bytes, path: Path | str) -> str | None:
        words, shared = _foreign_words(content), self._shared_encoding
        if shared and _decodes(content, shared) and not _is_stranger(words, shared):
            return shared
        if (key := tuple(words)) not in self._verdicts or not _decodes(content, self._verdicts[key] or "ascii"):
            self._verdicts[key] = _choose(words, [content], self._evidence.known, path)
        return self._verdicts[key]

    @cached_property
    def _shared_encoding(self) -> str | None:
        unstated, known, declared = self._evidence
        # Western files are sure of themselves, and would blur what the others say.
        unstated = {file: words for file, words in unstated.items() if not _is_western(words)} or unstated
        words = list(dict.fromkeys(word for words in unstated.values() for word in words))
        if len(declared) == 1 and likelihood(words, declared[0]) >= _LIKELY / 2:
            return declared[0]
        is_one_body = bool(words) and any(score >= _LIKELY / 2 for _, score in ranked(words))
        return _choose(words[:_MOST_LINES], words, known, next(iter(unstated))) if is_one_body else None

    @cached_property
    def _evidence(self) -> "_Evidence":
        unstated, known, declared = {}, [name for name in self._names() if not name.isascii()], set()
        for file in self._files():
            with suppress(DataError, UnicodeDecodeError):
                content = _read_quickly(file)
                if (encoding := _declared_encoding(content)) in DOUBLE_BYTE:
                    declared.add(str(encoding))
                if content.isascii():
                    continue
                if encoding := _stated_encoding(content, file):
                    known.append(content.decode(encoding))
                else:
                    unstated[file] = _foreign_words(content)
        words = {word for text in known for word in _foreign_words(text.encode(errors="replace"))}
        return _Evidence(unstated, {word.decode() for word in words}, sorted(declared))


class _Evidence(NamedTuple):
    unstated: dict[str, list[bytes]]
    """The words of each file that does not tell its encoding."""
    known: set[str]
    """Words from names, and from the files that do."""
    declared: list[str]


def _read_quickly(file: str | Path) -> bytes:
    """A Path and a buffer cost more than a small file's read does. They are left to explain a failure."""
    try:
        with io.FileIO(file) as stream:
            return stream.readall()
    except OSError:
        return storage.read_bytes(Path(file))


def _is_wide(content: bytes) -> bool:
    """UTF-16 without a byte order mark can be valid UTF-8, but has a zero in every digit, space and line end."""
    start = content[:1024]
    zeros = start[::2].count(0), start[1::2].count(0)
    return max(zeros) > max(1, len(start) / 20) and min(zeros) <= max(zeros) / 4


def _stated_encoding(content: bytes, path: Path | str) -> str | None:
    """What a byte order mark or an XML declaration says, or UTF-8 where it can be nothing else."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return "utf_32" if _decodes(content, "utf_32") else "utf_16"
    if _is_wide(content):
        return _detect(content, _WIDE) or _WIDE[0]
    declared = _declared_encoding(content)
    is_utf8 = _decodes(content, "utf-8")
    if is_utf8 and (content.startswith(codecs.BOM_UTF8) or declared == "utf-8" or not _may_be_double_byte(content)):
        return "utf-8"
    if declared and (declared in DOUBLE_BYTE or not is_utf8) and _decodes(content, declared):
        return declared
    if not is_utf8:
        _refuse_damaged_utf8(content, path)
    return None


def _declared_encoding(content: bytes) -> str | None:
    if (declared := _DECLARED.match(content)) and b"16" not in declared[1]:
        with suppress(LookupError, UnicodeError):
            b" ".decode(declared[1].decode())
            name = codecs.lookup(declared[1].decode()).name
            return _SUPERSETS.get(name, name)
    return None


def _may_be_double_byte(utf8: bytes) -> bool:
    """Some Chinese and Korean letters are also valid UTF-8: the Chinese for "cat" reads as an è."""
    words = _foreign_words(utf8)
    texts = [word.decode() for word in words]
    if not 0 < len(words) <= _MOST_DOUBTFUL_WORDS or max("".join(texts)) >= "\u0800" or _BESIDE_A_WORD.search(utf8):
        return False
    if any(map(_is_ordinary, texts)):
        return False
    return any(name in DOUBLE_BYTE and score >= _LIKELY for name, score in ranked(words))


def _is_ordinary(word: str) -> bool:
    """As "café", "кот" and "£5" are."""
    is_amount = any(map(str.isdecimal, word)) and not any(map(str.isalpha, word))
    return is_amount or is_western_word(word) or (len(word) > 2 and len(scripts_of(word)) == 1)


def _foreign_words(content: bytes) -> list[bytes]:
    lines = (line for line in io.BytesIO(content) if not line.isascii())
    words = (word for line in islice(lines, _MOST_LINES) for word in _WORD.findall(line) if not word.isascii())
    return list(dict.fromkeys(words))


def _is_western(words: Sequence[bytes]) -> bool:
    return likelihood(words, "cp1252") >= _CERTAIN


def _is_stranger(words: Sequence[bytes], shared: str) -> bool:
    """A file that makes no sense in the others' encoding, and good sense in another, was saved by somebody else."""
    return shared != "utf-8" and likelihood(words, shared) < _LIKELY / 2 and ranked(words)[0][1] >= _LIKELY


def _choose(words: Sequence[bytes], contents: Sequence[bytes], known: set[str], path: Path | str) -> str | None:
    """The likeliest encoding of `words` that holds all of `contents`. One that is a guess is shown in a warning."""
    scores = {name: score for name, score in ranked(words) if all(_decodes(content, name) for content in contents)}
    is_utf8 = all(_decodes(content, "utf-8") for content in contents)
    fitting = ["utf-8"] * is_utf8 + list(scores)
    confirmed = [name for name in fitting if any(word.decode(name) in known for word in words)]
    if len(confirmed) == 1 or not fitting:
        return next(iter(confirmed), None)
    best = next(iter(scores), "utf-8")
    if is_utf8 and (not scores or len(words) > _MOST_DOUBTFUL_WORDS) and all(len(word.decode()) == 1 for word in words):
        return "utf-8"
    if is_utf8 and all(_COMMON_UTF8.fullmatch(word.decode()) for word in words):
        guesses = list(dict.fromkeys(["utf-8", best]))
    elif _is_convincing(words, scores):
        return best
    else:
        guesses = [name for name, score in scores.items() if name == best or score >= _LIKELY][:2] or fitting
    readings = (f"""as {name} it has {listed((f'"{word.decode(name)}"' for word in words), 3)}""" for name in guesses)
    warn(
        f"{path}: its encoding is a guess: {', and '.join(readings)}; it is read as {guesses[0]}. "
        "To settle it, save it as UTF-8 with a byte order mark"
    )
    return guesses[0]


def _is_convincing(words: Sequence[bytes], scores: dict[str, float]) -> bool:
    (best, score), *others = scores.items()
    if best == "cp1252":
        rivals = [other for name, other in others if name in DOUBLE_BYTE or other >= _LIKELY]
        return score >= _CERTAIN or max(rivals, default=0) < _LIKELY / 2
    # Markup and numbers drown the few words that tell, so the detector sees those alone.
    sample = b" ".join(words) + b" "
    if len({letter for letter in sample.decode(best) if not letter.isascii()}) < _CONVINCING_LETTERS:
        return False
    is_far_ahead = score - max((other for _, other in others), default=0) >= 0.2
    return is_far_ahead or _detect(sample * (1 + _SAMPLE_BYTES // len(sample)), list(scores)) == best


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
    except UnicodeError:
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
