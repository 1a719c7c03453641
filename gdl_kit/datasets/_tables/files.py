"""Reads a table from a local CSV or .xlsx file, and refuses other formats by name."""

import os
import re
import stat
from collections.abc import Sequence

from gdl_kit.datasets._files import DatasetError
from gdl_kit.datasets._tables.encoding import SAVE_AS_CSV, decode
from gdl_kit.datasets._tables.layout import split_table
from gdl_kit.datasets._tables.table import Table
from gdl_kit.datasets._tables.workbook import read_workbook

MAX_BYTES = 50_000_000

_ZIP_SIGNATURE = b"PK\x03\x04"  # an .xlsx file is a zip archive
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": f"an .xls or a password-protected workbook. {SAVE_AS_CSV}",
    b"\x1f\x8b": "compressed with gzip. Unpack it first.",
    b"PAR1\x15": "a Parquet file. Read it with pandas.read_parquet.",
    b"%PDF-": f"a PDF. {SAVE_AS_CSV}",
    b"{\\rtf": "rich text. Save it as plain text.",
    b"version https://git-lfs": "a Git LFS pointer. Run 'git lfs pull'.",
}
_MARKUP_OR_JSON = re.compile(r'\s*(<(\?xml|!doctype|html|table)\b|(\[\s*)?\{\s*")', re.IGNORECASE)


def read_file(
    path: str, names: Sequence[str], numbers: Sequence[str], encoding: str | None
) -> Table:
    """The table in a file. The columns in `names` and `numbers` must exist."""
    content = _read_bytes(path)
    if content.startswith(_ZIP_SIGNATURE):
        return read_workbook(content, path, names, numbers)
    for signature, kind in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise DatasetError(f"{path} is not a CSV file: it is {kind}")
    text = decode(content, path, encoding)
    if _MARKUP_OR_JSON.match(text):
        raise DatasetError(f"{path} is not a CSV file: it is HTML, XML or JSON. {SAVE_AS_CSV}")
    return split_table(text, path, names, numbers)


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
