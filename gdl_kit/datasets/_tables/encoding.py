"""From a path to a table's text, whichever encoding a spreadsheet chose."""

import codecs
import os
import re
import stat

from gdl_kit.datasets._files import DatasetError
from gdl_kit.datasets._tables.table import quote

MAX_BYTES = 50_000_000

_SAVE = "Save the sheet as 'CSV UTF-8'."
_OTHER_FORMATS = {
    b"PK\x03\x04": f"a workbook (.xlsx, .ods) or a zip archive. {_SAVE}",
    b"\xd0\xcf\x11\xe0": f"an .xls or a password-protected workbook. {_SAVE}",
    b"\x1f\x8b": "compressed with gzip. Unpack it first.",
    b"PAR1\x15": "a Parquet file. Read it with pandas.read_parquet.",
    b"%PDF-": f"a PDF. {_SAVE}",
    b"{\\rtf": "rich text. Save it as plain text.",
    b"version https://git-lfs": "a Git LFS pointer. Run 'git lfs pull'.",
}
_MARKS = {  # UTF-32's comes first, because it starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_MARKUP_OR_JSON = re.compile(r'\s*(<(\?xml|!doctype|html|table)\b|(\[\s*)?\{\s*")', re.IGNORECASE)
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
# Nearly any bytes are valid Windows-1252. Other code pages show as runs of accented letters, or
# as symbols inside words.
_NOT_WESTERN = re.compile(
    r"[À-ÿ]{4}|[a-z][ŠŽŸ]|[A-Z][ŠŽŸ][a-z]|"
    r"[A-Za-z][‚ƒ„†‡ˆ‰‹›¡¢£¤¥¦§¨¯³¸¹¾¿][a-z]|[ƒ‚].[ƒ‚]|[¡-¿][À-ÿ][¡-ÿ]{2}"
)


def read_text(path: str, encoding: str | None) -> str:
    content = _read_bytes(path)
    for signature, kind in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise DatasetError(f"{path} is not a CSV file: it is {kind}")
    marked = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    known = marked or encoding or _unmarked_utf16(content)
    text = _decode(path, content, known) if known else _utf8_or_windows(path, content)
    if "\0" in text:
        raise _binary(path, text[: text.index("\0")])
    # Files that were joined have marks inside, and DOS ends a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    if _MARKUP_OR_JSON.match(text):
        raise DatasetError(f"{path} is not a CSV file: it is HTML, XML or JSON. {_SAVE}")
    return text


def _read_bytes(path: str) -> bytes:
    if re.match(r"[A-Za-z][\w+.-]+://", path):
        raise DatasetError(f"{path} is a URL. Only local files are read: download it first.")
    try:
        local = os.path.expanduser(path)
        status = os.stat(local)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe could wait for ever
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise DatasetError(f"{path} is {kind}, not a file.")
        if status.st_size > MAX_BYTES:
            raise DatasetError(
                f"{path} has {status.st_size:,} bytes, and the limit is {MAX_BYTES // 10**6} MB. "
                "Read it with pandas.read_csv(path, dtype=str, keep_default_na=False); "
                "from_tables takes a DataFrame of any size."
            )
        with open(local, "rb") as file:
            return file.read()
    except OSError as error:
        raise DatasetError(f"{path} cannot be read: {error.strerror}.") from error


def _unmarked_utf16(content: bytes) -> str | None:
    even, odd = content[:400:2].count(0), content[1:400:2].count(0)
    if abs(odd - even) <= len(content[:400]) // 8:
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _utf8_or_windows(path: str, content: bytes) -> str:
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        if b"\0" in content:
            raise _binary(path, content[: content.index(0)].decode("latin-1")) from None
    # Some UTF-8 in it means a damaged or mixed file, which Windows-1252 would garble.
    text = _decode(path, content, "utf-8" if _UTF8_CHARACTER.search(content) else "windows-1252")
    if odd := _NOT_WESTERN.search(text):
        word = text[max(odd.start() - 6, 0) : odd.end() + 6]
        raise DatasetError(
            f"{path}, line {_line(text[: odd.start()])}: this is not UTF-8, and as Windows-1252 "
            f"it reads {quote(word)}. {_SAVE} Or give its encoding, such as encoding='cp1251'."
        )
    return text


def _decode(path: str, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding)
    except LookupError as error:
        raise ValueError(f"There is no text encoding {encoding!r}.") from error
    except UnicodeDecodeError as error:
        line = _line(content[: error.start].decode(encoding, "replace"))
        raise DatasetError(
            f"{path}, line {line}: the byte {content[error.start]:#04x} is not valid {encoding}. "
            f"{_SAVE} Or give its encoding, such as encoding='cp1250'."
        ) from error


def _binary(path: str, before: str) -> DatasetError:
    return DatasetError(
        f"{path} is not a CSV file, or is damaged: line {_line(before)} has a NUL byte. {_SAVE}"
    )


def _line(before: str) -> int:
    return 1 + before.count("\n") + before.count("\r") - before.count("\r\n")
