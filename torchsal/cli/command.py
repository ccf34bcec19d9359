"""Builds the command that repeats a run, which the report offers for editing."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from typer.core import TyperOption

from torchsal.cli.options.addresses import FILE_PREFIX, VARIABLE_PREFIX
from torchsal.cli.options.settings import Settings
from torchsal.results.report.command import Argument, Command

if TYPE_CHECKING:
    from torchsal.io import Source

# Options that are not repeated, since they only say where the results go and who computes them.
NOT_REPEATED = {"output", "overwrite", "append", "ray", "workers"}
PATH_OPTIONS = {"--weights", "--features-from", "--refine-from"}


def changed_options(context: typer.Context) -> tuple[tuple[str, str | None], ...]:
    """Return each option of `run` or `batch` that differs from its default, with its value unless it is a flag."""
    changed = []
    for option in context.command.params:
        value = context.params.get(option.name or "")
        if isinstance(option, TyperOption) and option.name not in NOT_REPEATED and value not in (None, option.default):
            values = value if isinstance(value, list | tuple) else [value]
            changed += [(option.opts[0], None if item is True else str(item)) for item in values]
    return tuple(changed)


def repeating_command(settings: Settings, source: "Source", folder: Path) -> Command:
    """Return the command that writes `folder` again. Its paths start from that folder, since a report is shared."""
    from torchsal.io.live.addresses import AddressPath

    def relative_path(path: str | Path) -> str:
        return Path(os.path.relpath(path, folder)).as_posix()

    def make_argument(option: str, value: str | None) -> Argument:
        if value and option in PATH_OPTIONS and Path(value).exists():
            return Argument(option, "", relative_path(value))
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
