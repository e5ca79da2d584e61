"""A file that the user named, made ready to read: unpacked, seekable, and decoded."""

import bz2
import codecs
import contextlib
import gzip
import lzma
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from crossedge.errors import InputError, option, require
from crossedge.runtime import in_background, log
from crossedge.storage.catalogue import inputs
from crossedge.storage.names import literal
from crossedge.storage.reading.options import unclear

_UNPACKERS: dict[str, Callable[..., Any]] = dict(zip(inputs.COMPRESSED, (gzip.open, bz2.open, lzma.open), strict=True))
_SAMPLE_BYTES = 2**20
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp932", "cp949", "gb18030"]
_MIN_CONFIDENCE = 0.05  # chardet's scores are low on tables; real words of another script score 0.1 to 0.4


def path_literal(path: Path) -> str:
    """A path for DuckDB, which would otherwise take it as a glob."""
    return literal(re.sub(r"([*?\[])", r"[\1]", inputs.path_text(path)))


class Source:
    """`path` is a regular file with the content: the user's own, or a copy in `folder`."""

    def __init__(self, given: Path, folder: Path, usual_encoding: str | None) -> None:
        self.name, self.folder = "the input" if str(given) == "-" else str(given), folder
        self.usual_encoding = usual_encoding  # of earlier files, if they were not Unicode
        self.ending = inputs.unpacked_name(given).suffix.lower()
        self.origin = given.resolve() if str(given) != "-" and given.is_file() else None
        self.path = given
        if not self.origin:  # standard input and pipes can be read only once
            self._copy(contextlib.nullcontext(sys.stdin.buffer) if str(given) == "-" else given.open("rb"))
        self.stamps = inputs.stamps(self.path)
        self.digest = in_background(inputs.file_digest, self.path)
        if self.origin and not self.stamps:
            self.digest.result()  # nothing else could show that the file changed between its digest and its reading
        if unpack := _UNPACKERS.get(given.suffix.lower()):
            self._copy(unpack(self.path))
        require(self.path.stat().st_size, f"{self.name} is empty; check the file.")

    def _copy(self, opened: contextlib.AbstractContextManager[IO[Any]], text: bool = False) -> None:
        mode: dict[str, Any] = {"mode": "w", "encoding": "utf-8", "newline": ""} if text else {}
        with opened as stream, tempfile.NamedTemporaryFile(dir=self.folder, delete=False, **mode) as copy:
            shutil.copyfileobj(stream, copy)
        self.path = Path(copy.name)

    def decode(self, encoding: str | None) -> str:
        """Make `path` a file in UTF-8, which may start with a byte order mark; return the encoding that it had."""
        encoding = encoding or self._detect_encoding()
        if encoding not in ("utf-8", "utf-8-sig"):
            try:
                self._copy(self.path.open(encoding=encoding, newline=""), text=True)
            except LookupError:
                raise InputError(f"There is no encoding {encoding!r}; give one such as utf-8 or cp1250.") from None
            except UnicodeError:
                raise self.undecodable(encoding) from None
        return encoding.removesuffix("-sig")

    def mark_length(self) -> int:
        """The bytes that a byte order mark takes at the start of `path`, if it has one."""
        with self.path.open("rb") as stream:
            return len(codecs.BOM_UTF8) if stream.read(3) == codecs.BOM_UTF8 else 0

    def undecodable(self, encoding: str) -> InputError:
        return unclear(f"{self.name} is not text in {encoding}", f"{option('encoding')}, such as cp1252 or cp1250")

    def _detect_encoding(self) -> str:
        with self.path.open("rb") as stream:
            sample = stream.read(_SAMPLE_BYTES)
            wide = sample.count(0) > len(sample) / 10  # UTF-16 and UTF-32 pad digits and separators with zeros
            is_text = wide or not re.search(rb"[\x01-\x08\x0e-\x19]{2}", sample[:4096])
            require(is_text, f"{self.name} is not text; give CSV, Parquet, JSON Lines, .xlsx or .npy, with its ending.")
            while not wide and sample.isascii():
                if not (sample := stream.read(_SAMPLE_BYTES)):
                    return "utf-8"
            if not wide:  # digits would drown the few words that tell one encoding from another
                sample = b" ".join(re.findall(rb"[A-z]{0,20}[\x80-\xff][A-z\x80-\xff]*", sample + stream.readline(99)))
        from chardet import detect

        # A few Western accents look like letters of any script, but seldom come three in a row.
        candidates = [*_UNICODE, "cp1252", *(_OTHER_SCRIPTS if re.search(rb"[\x80-\xff]{3}", sample) else [])]
        found = detect(sample[:20_000], include_encodings=candidates, compat_names=False)
        encoding = str(found["encoding"]).lower()
        if encoding not in _UNICODE:
            if self.usual_encoding:
                return self.usual_encoding
            if not found["encoding"] or (encoding != "cp1252" and found["confidence"] < _MIN_CONFIDENCE):
                raise self.undecodable("UTF-8 or another encoding that can be told")
            example = sample.split()[0].decode(encoding, "replace")
            note = "%s was read as %s, which gives %r; if that is wrong, give %s."
            log.warning(note, self.name, encoding, example, option("encoding"))
        return encoding
