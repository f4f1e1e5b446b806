"""Reads the gate's own files."""

from pathlib import Path

from warpwise.errors import WarpwiseError


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise WarpwiseError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise WarpwiseError(f"{path} is not text in UTF-8: save it as that")
    return text
