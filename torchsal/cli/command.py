"""Builds the command that repeats a run, which the report offers for editing."""

import os
from pathlib import Path

from torchsal.cli.options.addresses import FILE_PREFIX, VARIABLE_PREFIX
from torchsal.cli.options.settings import Settings
from torchsal.io import Source
from torchsal.io.live.addresses import AddressPath
from torchsal.results.report.command import Argument, Command

PATH_OPTIONS = {"--weights", "--features-from", "--refine-from"}  # The options whose value may be a path.


def repeating_command(settings: Settings, source: Source, folder: Path) -> Command:
    """Return the command that writes `folder` again. Its paths start from that folder, since a report is shared."""

    def relative_path(path: str | Path) -> str:
        return Path(os.path.relpath(path, folder)).as_posix()

    def make_argument(option: str, value: str | None) -> Argument:
        if value and option in PATH_OPTIONS and Path(value).exists():
            return Argument(option, "", relative_path(value))
        # A mask's path follows a hint's `FRAME:`, or is all of the value of `--ignore`.
        for start in (0, value.find(":") + 1) if value else ():
            if value and (mask := Path(value[start:].strip()).expanduser()) in settings.hint_files:
                return Argument(option, value[:start], relative_path(mask))
        return Argument(option, value)

    if settings.address_file:
        clip = Argument("", FILE_PREFIX, relative_path(settings.address_file))
    elif isinstance(source.path, AddressPath):  # What may be shown of an address is too little to open it.
        clip = Argument("", VARIABLE_PREFIX + (settings.address_variable or "ADDRESS"))
    else:
        clip = Argument("", "", relative_path(source.path)) if source.files else Argument("", str(source.path))
    output = f"../{folder.resolve().name}-next" if source.live else "."  # A recording cannot be made again.
    return Command(clip, [make_argument(*option) for option in settings.typed_options], output)
