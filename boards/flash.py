"""Loading a bitstream into a board, through the system's openFPGALoader."""

import logging
import shutil
import subprocess
from pathlib import Path

from keelnet.boards.catalog import Board
from keelnet.model.errors import KeelnetError

TIMEOUT_S = 300


def loader() -> str:
    if found := shutil.which("openFPGALoader"):
        return found
    raise KeelnetError(
        "openFPGALoader is not on PATH; install it (`apt install openfpgaloader`, or the same with brew)."
    )


def flash(board: Board, bitstream: Path, permanent: bool = False) -> None:
    """Configure the FPGA until the power is cut, or write the flash memory from which it starts.

    A serial design always goes to the flash, since that is where it finds its image.
    """
    if not bitstream.is_file():
        raise KeelnetError(f"There is no bitstream at {bitstream}; run `keelnet build` first.")
    permanent |= board.serial
    logging.getLogger("keelnet").info(
        "Loading %s into the %s%s", bitstream, board.name, "'s flash" * permanent
    )
    advice = (
        "Check that the board's programming port is plugged in, that no other program holds it, "
        "and that openFPGALoader's udev rules are installed."
    )
    target = ["--write-flash", "--verify"] if permanent else ["--write-sram"]
    command = [loader(), "--board", board.loader_name, *target, str(bitstream.absolute())]
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", timeout=TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise KeelnetError(f"openFPGALoader did not finish in {TIMEOUT_S} s. {advice}") from None
    if done.returncode:
        said = "\n".join(done.stdout.splitlines()[-10:])
        raise KeelnetError(f"openFPGALoader could not program the {board.name}:\n{said}\n{advice}")
