"""From Amaranth to an ECP5 netlist, and what that netlist takes of a chip."""

import hashlib
import json
import logging
import re
from pathlib import Path
from typing import Any

from amaranth.back import rtlil
from amaranth.lib import wiring

from keelnet import yowasp
from keelnet.boards.catalog import Board
from keelnet.boards.ecp5.blocks import Ecp5
from keelnet.files import cached

NETLIST = "netlist.json"
_SCRIPT = (
    "read_rtlil top.il",
    "proc",
    # Amaranth puts `keep` on a register's wire, but Yosys merges equal registers unless the cells have it.
    "setattr -set keep 1 a:keep w:* %i %a %ci1:+[Q] t:$dff %i",
    # The last step would mostly make up names, slowly; only the registers need them.
    "synth_ecp5 -top top -run :check",
    "delete t:$scopeinfo",
    "check -assert",
    f"json -o {NETLIST} top",
)
_CELLS = {
    "luts": "TRELLIS_COMB",
    "flip_flops": "TRELLIS_FF",
    "multipliers": "MULT18X18D",
    "block_rams": "DP16KD",
}

log = logging.getLogger("keelnet")


def key(*parts: object) -> str:
    """A cache key. A netlist's folder is named by its content, so that name can stand for it."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def netlist_of(component: wiring.Component) -> Path:
    """`component` as the module `top`, in Yosys's JSON."""
    source = rtlil.convert(component, name="top", platform=Ecp5(), emit_src=False)
    # Yosys's ABC9 step takes the wire of an array's element, `x[7]`, for bit 7 of `x`, and joins the two.
    source = re.sub(r"(?<=\S)\[(\d+)\]", r"<\1>", source)

    def make(folder: Path) -> None:
        log.info("Synthesising with Yosys")
        (folder / "top.il").write_text(source, encoding="utf-8")
        yowasp.run("yosys", "-p", "; ".join(_SCRIPT), log=folder / "yosys.log")
        (folder / "top.il").unlink()
        _name_registers(folder / NETLIST)

    return cached("netlists", key(source, _SCRIPT, yowasp.tool_version("yosys")), make) / NETLIST


def _name_registers(netlist: Path) -> None:
    """After their outputs, for timing reports."""
    design = json.loads(netlist.read_bytes())
    top = design["modules"]["top"]
    # The deepest name wins, since it is that of the module which holds the register.
    nets = sorted(
        (name for name, net in top["netnames"].items() if not net["hide_name"]), key=lambda n: n.count(".")
    )
    names = {
        bit: f"{name}[{n}]TRELLIS_FF" for name in nets for n, bit in enumerate(top["netnames"][name]["bits"])
    }
    cells: dict[str, Any] = {}
    for name, cell in top["cells"].items():
        better = names.get(cell["connections"]["Q"][0], name) if cell["type"] == "TRELLIS_FF" else name
        cells[name if better in cells else better] = cell
    top["cells"] = cells
    netlist.write_text(json.dumps(design))


def nextpnr(board: Board, netlist: Path, *options: str, log: Path, timeout: float | None = None) -> None:
    """Run nextpnr on `netlist` in the folder of `log`, where it leaves report.json."""
    copy = log.with_name(NETLIST)
    copy.write_bytes(netlist.read_bytes())
    try:
        files = ["--json", NETLIST, "--report", "report.json"]
        yowasp.run("nextpnr-ecp5", *board.chip.split(), *files, *options, log=log, timeout=timeout)
    finally:
        copy.unlink()


def resources_of(board: Board, netlist: Path) -> dict[str, int]:
    """As nextpnr counts them once packed: `luts` includes carry chains and LUT RAM."""

    def make(folder: Path) -> None:
        nextpnr(board, netlist, "--pack-only", log=folder / "nextpnr.log")

    folder = cached("packed", key(netlist.parent.name, board.chip, yowasp.tool_version("nextpnr-ecp5")), make)
    return used(json.loads((folder / "report.json").read_bytes()))


def used(report: dict[str, Any]) -> dict[str, int]:
    return {name: report["utilization"][cell]["used"] for name, cell in _CELLS.items()}
