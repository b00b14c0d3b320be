"""File names on the command line."""

import argparse
import re
from pathlib import Path

# A scheme of one letter would be a Windows drive.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.:-]+://")


def local_path(text: str) -> Path:
    """An argparse `type` that returns `text` as a path, and refuses a URL with a clear message."""
    if _URL.match(text) and not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(
            f"{text} is a URL, and only local files are read or written"
        )
    return Path(text)
