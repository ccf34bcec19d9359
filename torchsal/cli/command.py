"""The command that repeats a run, which the report offers for editing."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from torchsal.cli.options.addresses import FILE, VARIABLE

if TYPE_CHECKING:
    from torchsal.cli.options.settings import Settings
    from torchsal.io import Source
    from torchsal.results.report.command import Command

# These say where the results go and who computes them.
LEFT_OUT = {"output", "overwrite", "append", "ray", "workers"}
NAMES_A_FILE = {"--weights", "--features-from", "--refine-from"}


def given_options(context: typer.Context) -> tuple[tuple[str, str | None], ...]:
    """Return each option of `run` or `batch` that differs from its default, with its value unless it is a flag."""
    given = []
    for option in context.command.params:
        value = context.params.get(option.name or "")
        if option.param_type_name == "option" and option.name not in LEFT_OUT and value not in (None, option.default):
            values = value if isinstance(value, list | tuple) else [value]
            given += [(option.opts[0], None if one is True else str(one)) for one in values]
    return tuple(given)


def repeating_command(settings: "Settings", source: "Source", folder: Path) -> "Command":
    """Return the command that writes `folder` again. Its paths start from that folder, since a report is shared."""
    from torchsal.io.live.addresses import AddressPath
    from torchsal.results.report.command import Argument, Command

    def relative(path: str | Path) -> str:
        return Path(os.path.relpath(path, folder)).as_posix()

    def argument(option: str, value: str | None) -> Argument:
        if value and option in NAMES_A_FILE and Path(value).exists():
            return Argument(option, "", relative(value))
        for start in (0, value.find(":") + 1) if value else ():
            if value and (mask := Path(value[start:].strip()).expanduser()) in settings.hint_files:
                return Argument(option, value[:start], relative(mask))
        return Argument(option, value)

    if settings.address_file:
        clip = Argument("", FILE, relative(settings.address_file))
    elif isinstance(source.path, AddressPath):  # What may be shown of an address is too little to open it.
        clip = Argument("", VARIABLE + (settings.address_variable or "ADDRESS"))
    else:
        clip = Argument("", "", relative(source.path)) if source.files else Argument("", str(source.path))
    output = f"../{folder.resolve().name}-next" if source.live else "."  # A recording cannot be made again.
    return Command(clip, [argument(*option) for option in settings.given], output)
