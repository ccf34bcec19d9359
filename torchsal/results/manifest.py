"""`torchsal.json`, which says whether a result folder is complete and which of its files torchsal wrote."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from torchsal.io.errors import FileError

MANIFEST = "torchsal.json"
FORMAT = 2
FORMAT_2_SETTINGS: dict[str, Any] = {"hints": [], "start": None, "end": None, "partial": False, "weights": None}
"""Their defaults. With other values a reader of format 1 would take the results for those of a plain run."""


class Manifest(NamedTuple):
    """See docs/cli.md. `files` are relative to the folder, with forward slashes."""

    complete: bool
    input: dict[str, Any]
    settings: dict[str, Any]
    files: list[str]
    found: dict[str, Any] | None = None
    damage: list[dict[str, Any]] | None = None

    def text(self) -> str:
        plain = all(self.settings.get(name, value) == value for name, value in FORMAT_2_SETTINGS.items())
        return json.dumps({"format": 1 if plain else FORMAT, **self._asdict()}, indent=1) + "\n"


def read_manifest(folder: Path) -> Manifest | None:
    """Return a folder's manifest, or None if it has none. Fields that this release does not know are ignored."""
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        fields = json.loads(path.read_bytes())
        newer = fields["format"] > FORMAT
        if not newer:
            manifest = Manifest(*(fields.get(name) for name in Manifest._fields))
            kinds = bool, dict, dict, list, dict | None, list | None
            valid = all(map(isinstance, manifest, kinds)) and all(map(_is_inside, manifest.files))
    except (ValueError, KeyError, TypeError):
        newer = valid = False
    if newer:
        raise FileError(f"{path}: written in format {fields['format']} by a newer torchsal; upgrade to read it")
    if not valid:
        raise FileError(f"{path}: not a manifest that torchsal wrote, or damaged")
    return manifest


def _is_inside(name: str) -> bool:
    path = Path(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def identify(path: Path, files: Iterable[Path]) -> dict[str, Any]:
    """Return the name and digest of the input at `path`. Moving or copying it changes neither."""
    digest = hashlib.sha256()
    for one in files:
        with one.open("rb") as file:
            digest.update(os.fsencode(one.name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return {"name": path.resolve().name, "digest": digest.hexdigest()}
