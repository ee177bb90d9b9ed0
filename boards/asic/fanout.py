"""Trees of buffers for the clocks and other wide nets, so that their energy and delay are counted."""

from collections import defaultdict

from keelnet.boards.asic.library import Library
from keelnet.boards.asic.netlist import Netlist

FANOUT = 16
_MARGIN = 8  # A buffer carries this part of its greatest load, for sharp edges.


def add_trees(netlist: Netlist, library: Library) -> None:
    """No net keeps more than `FANOUT` pins. The clock's tree is not balanced: that needs a layout."""
    flop = library.like("flip-flop")[0]
    wanted, buffers = _MARGIN * FANOUT * flop.loads[flop.does.inputs[0]], library.like("buffer")
    strongest = max(buffers, key=lambda cell: (cell.drive, cell.area))
    buffer = next((cell for cell in buffers if cell.drive >= wanted), strongest)

    sinks = defaultdict(list)
    for cell, pins in netlist.instances:
        for pin in cell.does.inputs:
            sinks[pins[pin]].append((pins, pin))
    for root, level in sinks.items():
        while root > 1 and len(level) > FANOUT:
            groups, level = [level[at : at + FANOUT] for at in range(0, len(level), FANOUT)], []
            for group in groups:
                branch = netlist.add(buffer, root)
                if root in netlist.clocks:
                    netlist.clocks.add(branch)
                level.append((netlist.instances[-1].pins, buffer.does.inputs[0]))
                for pins, pin in group:
                    pins[pin] = branch
