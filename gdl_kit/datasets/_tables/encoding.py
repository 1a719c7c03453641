"""Turns the bytes of a CSV file into text."""

import warnings

from gdl_kit.datasets._files import DatasetError

SAVE_AS_CSV = "Save the sheet as 'CSV UTF-8'."
_NAME_THE_ENCODING = "give its encoding, such as encoding='cp1250'."

_WITH_BYTE_ORDER_MARK = ("utf-8-sig", "utf-16", "utf-32")
_WITHOUT_MARK = ("ascii", "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_CODE_PAGE = "cp1252"  # the only one: with a second candidate, chardet misreads short files

# chardet expects prose. It takes the header "BMI" for the signature of a bitmap, a final Ctrl-Z for
# binary data, and digits in UTF-16 for the other byte order. So it is shown ASCII as plain letters.
_ASCII_AS_LETTERS = bytes.maketrans(bytes(range(0x1A, 0x80)), b"x" * (0x80 - 0x1A))


def decode(content: bytes, path: str, encoding: str | None) -> str:
    """A byte order mark overrides `encoding`, since one `encoding` applies to both tables."""
    import chardet

    # With a few bytes after it, a final "é" cannot be taken for UTF-8 that was cut short.
    shown = (content + content[:4]).translate(_ASCII_AS_LETTERS)
    detected = chardet.detect(
        shown,
        max_bytes=len(shown) + 1,
        include_encodings=[*_WITH_BYTE_ORDER_MARK, *_WITHOUT_MARK, _CODE_PAGE],
        compat_names=False,
    )["encoding"]
    chosen = encoding if encoding and detected not in _WITH_BYTE_ORDER_MARK else detected
    if chosen is None:
        raise DatasetError(
            f"{path} is not a CSV file, or is damaged: it does not look like text. "
            f"{SAVE_AS_CSV} Or {_NAME_THE_ENCODING}"
        )
    try:
        text = content.decode(chosen)
    except LookupError as error:
        raise ValueError(f"There is no text encoding {chosen!r}.") from error
    except UnicodeDecodeError as error:
        line = _last_line_number(content[: error.start].decode(chosen, "replace"))
        raise DatasetError(
            f"{path}, line {line}: the byte {content[error.start]:#04x} is not valid {chosen}. "
            f"{SAVE_AS_CSV} Or {_NAME_THE_ENCODING}"
        ) from error
    if "\0" in text:
        line = _last_line_number(text[: text.index("\0")])
        raise DatasetError(
            f"{path} is not a CSV file, or is damaged: line {line} has a NUL byte. {SAVE_AS_CSV}"
        )
    if not encoding and chosen == _CODE_PAGE and not text.isascii():
        warnings.warn(
            f"{path} is not valid UTF-8, so it was read as Windows-1252. If its text looks right, "
            f"encoding='cp1252' turns this warning off. If not, {_NAME_THE_ENCODING}",
            stacklevel=5,  # the caller of read_table or from_tables
        )
    # Files that were concatenated have byte order marks inside, and DOS ends a file with Ctrl-Z.
    return text.replace("\ufeff", "").removesuffix("\x1a")


def _last_line_number(text: str) -> int:
    return 1 + text.count("\n") + text.count("\r") - text.count("\r\n")
