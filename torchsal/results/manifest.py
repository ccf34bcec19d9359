"""`torchsal.json`, which says whether a result folder is complete and which of its files torchsal wrote."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from torchsal.counting.activity import GAP, PAD
from torchsal.io.errors import FileError

MANIFEST = "torchsal.json"
CLIPS = "clips/"
# The name of a live run's picture, with its frame's number. The last form is one that is still being written.
LIVE_PICTURE = re.compile(r"(\d{5}|[1-9]\d{5,})\.png|\.(\d+)")
MAX_RATE = 240  # The most frames a second that a live run of 0.3.0 is taken to have had.
UNLISTED_SECONDS = 5  # The most footage that a killed run of 0.3.0 had written beyond its manifest.
FORMAT = 5
"""The newest format, which docs/outputs.md describes."""
LIVE_FORMAT = 4
"""The first format that has live runs."""
FORMAT_2_SETTINGS: dict[str, Any] = {"hints": [], "start": None, "end": None, "partial": False, "weights": None}
"""The defaults of the settings that format 2 added. A reader of format 1 would overlook other values."""
FORMAT_3_OUTPUTS = ("mot", "coco")
"""Before format 3, MOT's pixels counted from 0 and its class was -1, and COCO named every image as a PNG."""
FORMAT_4_SETTINGS = dict[str, Any](
    lines=[], zones=[], gap=GAP, pad=PAD, min_size=0, min_seconds=0.0, lag=None, size=None
)
"""The defaults of the settings that format 4 added. A reader of an earlier format would overlook other values."""
FORMAT_5_SETTINGS = dict[str, Any](rate=None, short_side=240)
"""The same for format 5."""


def agrees_with(settings: dict[str, Any], expected: dict[str, Any]) -> bool:
    """Return whether `settings` has the `expected` value for each name that both have."""
    return all(settings.get(name, value) == value for name, value in expected.items())


def lowest_format(settings: dict[str, Any]) -> int:
    """Return the earliest format whose readers understand what this release writes under `settings`."""
    if not agrees_with(settings, FORMAT_5_SETTINGS):
        return 5
    if not agrees_with(settings, FORMAT_4_SETTINGS):
        return 4
    if any(kind in FORMAT_3_OUTPUTS for kind in settings.get("save", ())):
        return 3
    return 1 if agrees_with(settings, FORMAT_2_SETTINGS) else 2


class Manifest(NamedTuple):
    """See docs/outputs.md. `files` are relative to the folder, with forward slashes.

    A name that ends with a slash stands for the pictures in that folder, to which a live run keeps adding.
    """

    format: int
    complete: bool
    input: dict[str, Any]
    settings: dict[str, Any]
    files: list[str]
    found: dict[str, Any] | None = None
    damage: list[dict[str, Any]] | None = None
    live: dict[str, Any] | None = None

    def to_json(self, indent: int | None = 1) -> str:
        return json.dumps(self._asdict(), indent=indent) + "\n"

    def expand_files(self, folder: Path) -> list[str]:
        """Return `files`, with each name that ends with a slash replaced by what a live run wrote there."""
        files = [name for name in self.files if not name.endswith("/")]
        if self.live is None:
            return files
        limit = self._frame_limit(self.live)
        for name in self.files:
            if name == CLIPS and "next" not in self.live:  # 0.3.0 did not list them, and numbered them without gaps.
                files += takewhile(lambda clip: (folder / clip).exists(), (f"{CLIPS}{n:04}.mp4" for n in count(1)))
            elif name != CLIPS and name.endswith("/"):
                files += [picture for picture, number in find_live_pictures(folder, name).items() if number < limit]
        return files

    def _frame_limit(self, live: dict[str, Any]) -> float:
        """Return a number that no frame of a live run has reached. 0.3.0 noted its frames only after writing them."""
        if "next" in live:
            return live["next"]["frame"]
        return live["frames"] + live["skipped"] + MAX_RATE * (UNLISTED_SECONDS + (self.settings.get("start") or 0))

    def outdated_outputs(self) -> list[str]:
        """Return the stored outputs that this release would write with another meaning."""
        return [kind for kind in FORMAT_3_OUTPUTS if self.format < 3 and kind in self.settings.get("save", ())]


def find_live_pictures(folder: Path, inner: str) -> dict[str, int]:
    """Return the files in an `inner` folder, such as `masks/`, that are named as a live run's, with their frames."""
    matches = (LIVE_PICTURE.fullmatch(path.name) for path in sorted(folder.glob(f"{inner}*")))
    return {inner + match[0]: int(match[1] or match[2]) for match in matches if match}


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
            kinds = int, bool, dict, dict, list, dict | None, list | None, dict | None
            valid = all(map(isinstance, manifest, kinds)) and all(map(_is_inside, manifest.files))
            valid = valid and (manifest.live is None or manifest._frame_limit(manifest.live) >= 0)
    except (ValueError, KeyError, TypeError):
        newer = valid = False
    if newer:
        raise FileError(f"{path}: written in format {fields['format']} by a newer torchsal; upgrade to read it")
    if not valid:
        raise FileError(f"{path}: not a manifest that torchsal wrote, or damaged")
    return manifest._replace(settings=FORMAT_4_SETTINGS | FORMAT_5_SETTINGS | manifest.settings)


def listed_files(folder: Path) -> set[Path]:
    """Return the manifest in `folder` and the files that it lists. One that cannot be read lists nothing."""
    try:
        manifest = read_manifest(folder)
    except (FileError, OSError):
        return set()
    return {folder / name for name in (MANIFEST, *manifest.expand_files(folder))} if manifest else set()


def _is_inside(name: str) -> bool:
    path = Path(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def fingerprint(path: Path, files: Iterable[Path]) -> dict[str, Any]:
    """Return the name and digest of the input at `path`. Moving or copying it changes neither."""
    digest = hashlib.sha256()
    for member in files:
        with member.open("rb") as file:
            digest.update(os.fsencode(member.name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return {"name": path.resolve().name, "digest": digest.hexdigest()}
