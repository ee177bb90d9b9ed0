"""From a netlist to a routed design, within a bounded time: nextpnr packs, `place` places, nextpnr routes."""

import json
import logging
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keelnet import yowasp
from keelnet.boards.catalog import Board
from keelnet.boards.synthesis import key, nextpnr, used
from keelnet.boards.top import DIVISOR_CELLS, constraints
from keelnet.files import cached
from keelnet.model.errors import KeelnetError

ATTEMPTS = 3
# The time-out of an attempt: a few times what a run takes, so that only a stuck one meets it.
BASE_S, PER_LUT_S = 120, 0.04
# A missed clock is no failure here: the caller slows the clock to what was reached.
_OPTIONS = ("--no-pack", "--timing-allow-fail", "--textcfg", "top.config", "--sdf", "delays.sdf")

log = logging.getLogger("keelnet")


@dataclass(frozen=True)
class Routed:
    configuration: Path  # Project Trellis's text format, at the netlist's clock.
    sites: dict[str, str]  # Of the divisor's LUTs and of the blocks.
    resources: dict[str, int]
    fmax_mhz: float
    critical_path: list[tuple[str, float]]
    log: Path


def route(board: Board, netlist: Path, mhz: float, luts: int, seed: int) -> Routed:
    """Try `seed`, and the following ones if nextpnr runs out of time or leaves a hold time unmet."""
    pins, timeout = constraints(board), BASE_S + PER_LUT_S * luts

    def make(folder: Path) -> None:
        (folder / "top.lpf").write_text(pins)
        output, packed = folder / "nextpnr.log", folder / "packed.json"
        nextpnr(board, netlist, "--lpf", "top.lpf", "--pack-only", "--write", packed.name, log=output)
        placed = packed.with_name("placed.json")
        for attempt in range(seed, seed + ATTEMPTS):
            log.info("Placing %d LUTs, seed %d", luts, attempt)
            (folder / "sites.json").write_text(json.dumps(_place(board, packed, placed, mhz, attempt)))
            log.info("Routing with nextpnr")
            try:
                nextpnr(board, placed, *_OPTIONS, "--seed", str(attempt), log=output, timeout=timeout)
            except subprocess.TimeoutExpired:
                fault = f"did not finish in {timeout:.0f} s"
            else:
                if b"Hold/min time violation" not in output.read_bytes():
                    packed.unlink()
                    placed.unlink()
                    return
                fault = "left a hold time unmet"  # No slower clock cures that.
            log.info("nextpnr %s", fault)
        raise KeelnetError(
            f"nextpnr {fault}, on the last of {ATTEMPTS} attempts; use fewer lanes or a larger board. "
            f"Its log is {output}"
        )

    placer = [file.read_bytes() for file in sorted(Path(__file__).with_name("ecp5").glob("place/*.py"))]
    tools = placer, yowasp.tool_version("nextpnr-ecp5")
    folder = cached("routes", key(netlist.parent.name, board.chip, pins, _OPTIONS, seed, tools), make)
    report = json.loads((folder / "report.json").read_bytes())
    ((clock, timing),) = report["fmax"].items()
    (path,) = (p["path"] for p in report["critical_paths"] if p["from"] == p["to"] == f"posedge {clock}")
    sites = json.loads((folder / "sites.json").read_bytes())
    return Routed(
        folder / "top.config",
        sites,
        used(report),
        timing["achieved"],
        _describe(path),
        folder / "nextpnr.log",
    )


def _place(board: Board, packed: Path, placed: Path, mhz: float, seed: int) -> dict[str, str]:
    """Write `packed` with every cell bound to a site, which nextpnr then checks. Gives `Routed.sites`."""
    from keelnet.boards.ecp5.place.placer import place  # SciPy is slow to import.

    design = json.loads(packed.read_bytes())
    top = design["modules"]["top"]
    sites = place(top, board.device, 1000 / mhz, seed)
    # Reading a netlist, nextpnr drops ports with no bits, and it ties off only the ports that it knows.
    for cell in top["cells"].values():
        cell["connections"] = {port: bits or ["x"] for port, bits in cell["connections"].items()}
    # It also forgets the clock that it derived from the PLL, and would prefer the old seed to a new one.
    top["settings"]["target_freq"] = f"{mhz * 1e6:f}"
    del top["settings"]["seed"]
    placed.write_text(json.dumps(design))
    return {name: site for name, site in sites.items() if name in DIVISOR_CELLS or "SLICE" not in site}


def _describe(path: list[dict[str, Any]]) -> list[tuple[str, float]]:
    """Each module on the path, and the ns at which the path leaves it. Only registers keep their names."""
    modules: list[tuple[str, float]] = []
    module, total = "", 0.0
    for step in path:
        total += step["delay"]
        if (cell := step["to"]["cell"]).startswith("core."):
            module = re.sub(r"\.[^.]*$", "", re.sub(r"[\[\\$].*", "", cell)).removeprefix("core.")
        if modules and modules[-1][0] == (module or "top"):
            modules.pop()
        modules.append((module or "top", round(total, 2)))
    return modules
