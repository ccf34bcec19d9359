from typing import NamedTuple

import pytest

from tests.cli import double
from tests.cli.support import scene
from tests.io.footage import write_video
from torchsal.cli import main


class Exit(NamedTuple):
    code: int
    out: str
    err: str

    def error(self):
        """Return the message of a failure, which is one line."""
        assert (self.code, self.out, self.err.count("\n")) == (1, "", 1), self
        return self.err


@pytest.fixture
def real_cli(capfd, tmp_path, monkeypatch):
    """Return a function that runs a command in this process, in `tmp_path`, and gives its `Exit`."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Exit(stop.value.code, *capfd.readouterr())

    return call


@pytest.fixture
def cli(real_cli):
    """Return `real_cli` with the double in the model's place."""

    def call(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            double.install(patch.setattr)
            return real_cli(*arguments)

    return call


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mp4", scene()[0])
