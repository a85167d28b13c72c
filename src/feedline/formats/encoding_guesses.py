"""Choosing an encoding for text that does not state one, and saying so where that is a guess."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from feedline.errors import listed, warn
from feedline.formats.regional_encodings import DOUBLE_BYTE, is_western_word, likelihood, ranked, scripts_of

_WORD_START, _WORD_REST = re.compile(rb"[0-9@-\x7f]*\Z"), re.compile(rb"[\x80-\xff][0-9@-\xff]*")
# A word within a sentence, as in "questo è", is not a name.
_BESIDE_A_WORD = re.compile(rb"[A-Za-z] [\x80-\xff]|[\x80-\xff] [A-Za-z]")
# Latin-1, Greek or Cyrillic, unmixed. Any other doubtful word is likelier Chinese or Korean.
_COMMON_UTF8 = re.compile(r"[\0-\xff]+|[\d_\u0391-\u03c9]+|[\d_\u0401-\u0451]+")
_MOST_DOUBTFUL_WORDS = 3
POSSIBLE, _LIKELY, _CERTAIN = 0.3, 0.6, 0.9
MOST_WORDS = 5000
_LONGEST_START = 40
_SAMPLE_BYTES = 2048
_CONVINCING_LETTERS = 12


def may_be_double_byte(utf8: bytes) -> bool:
    """Some Chinese and Korean letters are also valid UTF-8: the Chinese for "cat" reads as an è."""
    words = foreign_words(utf8)
    texts = [word.decode() for word in words]
    if not 0 < len(words) <= _MOST_DOUBTFUL_WORDS or max("".join(texts)) >= "\u0800":
        return False
    if any(map(_is_ordinary, texts)) or _BESIDE_A_WORD.search(utf8):
        return False
    return any(name in DOUBLE_BYTE and score >= _LIKELY for name, score in ranked(words))


def _is_ordinary(word: str) -> bool:
    """As "café", "кот" and "£5" are."""
    is_amount = any(map(str.isdecimal, word)) and not any(map(str.isalpha, word))
    foreign_letters = sum(not letter.isascii() for letter in word)
    return is_amount or is_western_word(word) or (foreign_letters > 2 and len(scripts_of(word)) == 1)


def foreign_words(content: bytes) -> list[bytes]:
    """The first words that are not ASCII. A double-byte letter may end in a byte of ASCII, from @ up."""
    words = []
    for rest in islice(_WORD_REST.finditer(content), MOST_WORDS):
        start = _WORD_START.search(content, max(0, rest.start() - _LONGEST_START), rest.start())
        words.append(start[0] + rest[0] if start else rest[0])
    return list(dict.fromkeys(words))


def is_western(words: Sequence[bytes]) -> bool:
    return likelihood(words, "cp1252") >= _CERTAIN


def is_stranger(words: Sequence[bytes], shared: str) -> bool:
    """A file that makes no sense in the others' encoding, and good sense in another, was saved by somebody else."""
    return (
        shared != "utf-8"
        and likelihood(words, shared) < POSSIBLE
        and any(score >= _LIKELY for _, score in ranked(words))
    )


def choose(words: Sequence[bytes], contents: Sequence[bytes], known: set[str], path: Path | str) -> str | None:
    """The likeliest encoding of `words` that holds all of `contents`. One that is a guess is shown in a warning."""
    scores = {name: score for name, score in ranked(words) if all(decodes(content, name) for content in contents)}
    is_utf8 = all(decodes(content, "utf-8") for content in contents)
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
        return score >= _CERTAIN or max(rivals, default=0) < POSSIBLE
    # Markup and numbers drown the few words that tell, so the detector sees those alone.
    sample = b" ".join(words) + b" "
    if len({letter for letter in sample.decode(best) if not letter.isascii()}) < _CONVINCING_LETTERS:
        return False
    is_far_ahead = score - max((other for _, other in others), default=0) >= 0.2
    return is_far_ahead or detect(sample * (1 + _SAMPLE_BYTES // len(sample)), list(scores)) == best


def decodes(content: bytes, encoding: str) -> bool:
    try:
        content.decode(encoding)
    except UnicodeError:
        return False
    return True


def detect(content: bytes, encodings: Sequence[str]) -> str | None:
    import charset_normalizer

    match = charset_normalizer.from_bytes(content, cp_isolation=list(encodings)).best() if encodings else None
    return match.encoding if match else None
