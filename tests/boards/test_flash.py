"""Against a mock openFPGALoader."""

from pathlib import Path

import pytest

from keelnet.boards import flash as flashing
from keelnet.boards.catalog import get_board
from keelnet.boards.flash import flash
from keelnet.model.errors import KeelnetError

BOARD = get_board("ulx3s-12f")


@pytest.fixture
def bitstream(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    path = Path("-my désign.bit")
    path.write_bytes(b"\xff")
    return path


def install(script):
    loader = Path("openFPGALoader")
    loader.write_text(f"#!/bin/sh\n{script}\n")
    loader.chmod(0o755)


@pytest.mark.parametrize(
    ("permanent", "target"), [(False, ["--write-sram"]), (True, ["--write-flash", "--verify"])]
)
def test_the_loader_gets_the_board_and_the_whole_path(bitstream, permanent, target):
    install('printf "%s\\n" "$@" > arguments')
    flash(BOARD, bitstream, permanent)
    expected = ["--board", "ulx3s", *target, str(bitstream.absolute())]
    assert Path("arguments").read_text().splitlines() == expected


def test_an_ice40_always_gets_its_flash_written(bitstream):
    install('printf "%s\\n" "$@" > arguments')
    flash(get_board("icebreaker"), bitstream)
    assert Path("arguments").read_text().splitlines()[:3] == ["--board", "ice40_generic", "--write-flash"]


def test_a_missing_loader_is_named(bitstream):
    with pytest.raises(KeelnetError, match="openFPGALoader is not on PATH; install"):
        flash(BOARD, bitstream)


def test_a_missing_bitstream_is_named(bitstream):
    with pytest.raises(KeelnetError, match=r"no bitstream at other\.bit"):
        flash(BOARD, Path("other.bit"))


def test_the_loaders_own_error_is_shown(bitstream):
    install("echo 'unable to open ftdi device' >&2; exit 1")
    with pytest.raises(KeelnetError, match=r"unable to open ftdi device\n.*plugged in"):
        flash(BOARD, bitstream)


def test_a_loader_that_hangs_is_stopped(bitstream, monkeypatch):
    install("exec /bin/sleep 60")
    monkeypatch.setattr(flashing, "TIMEOUT_S", 0.2)
    with pytest.raises(KeelnetError, match="did not finish"):
        flash(BOARD, bitstream)
