"""Running `padengine pad` in the test's own process and folder."""

import shlex
from pathlib import Path

import pytest

from padengine._cli import main


class Command:
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line):
        """It succeeds and prints nothing."""
        status = main(["pad", *shlex.split(line)])
        printed = self.capsys.readouterr()
        assert (status, *printed) == (0, "", ""), printed

    def notes(self, line):
        """It succeeds and prints one line, which is returned."""
        status = main(["pad", *shlex.split(line)])
        out, error = self.capsys.readouterr()
        assert (status, out, error.count("\n")) == (0, "", 1), error
        return error

    def refuses(self, line, message):
        """It fails with one line, and changes nothing on disk."""
        before = snapshot()
        try:
            status = main(["pad", *shlex.split(line)])
        except SystemExit as stop:
            status = stop.code
        error = self.capsys.readouterr().err
        assert status
        assert error.count("\n") == 1
        assert message in error, error
        assert snapshot() == before


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture(name="pad", autouse=True)
def pad_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
