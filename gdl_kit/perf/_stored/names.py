"""Makes file names from users' labels."""

import hashlib
import re


def slug(text: str) -> str:
    """A form of `text` that is safe in a file name on any system.

    Different texts get different names, even on a file system that ignores case.
    """
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", text):
        return text
    plain = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:30]
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{plain}-{digest}".lstrip("-")
