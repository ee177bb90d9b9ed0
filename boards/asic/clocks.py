"""Clock gates: the library's own, or else a latch and an AND gate."""

from collections.abc import Iterable

from keelnet.boards.asic.library import Library
from keelnet.boards.asic.netlist import Netlist


def add_gates(netlist: Netlist, library: Library, gates: Iterable[tuple[int, int, int]]) -> None:
    """Each gate is a clock, an enable and the gated clock."""
    whole, latches = library.like("clock gate"), library.like("latch")
    for clock, enable, gated in gates:
        netlist.clocks.add(gated)
        if whole:
            netlist.add(whole[0], clock, enable, output=gated)
            continue
        latch = max(latches, key=lambda cell: cell.does.opens_low)
        opens = clock if latch.does.opens_low else netlist.add(library.like("inverter")[0], clock)
        netlist.clocks.add(opens)
        netlist.add(library.like("and")[0], clock, netlist.add(latch, opens, enable), output=gated)
