"""nextpnr's packed netlist, as groups of cells that move together and the connections between them."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

TILE = 8  # Places in a logic tile, each with a LUT and a flip-flop. Two of them make a slice.
LUT, FLIP_FLOP, RAM_PORT = "TRELLIS_COMB", "TRELLIS_FF", "TRELLIS_RAMW"
CONSTANTS = ("$PACKER_GND", "$PACKER_VCC")  # The LUTs that nextpnr makes for 0 and 1.
_CLOCKS = {"CLK", "CLK0", "CLKA", "CLKB", "WCK"}
_LUT_RAM = re.compile(r"(.*)\$(DPRAM_COMB|RAMW_BLOCK|RAMW_SLICE)(\d?)")


class Arc(NamedTuple):
    source: int
    source_port: str
    sink: int
    sink_port: str


class Netlist:
    """Cells are numbered in their order. A cell stands `place` places after the start of its `group`.

    `arcs` leave out the clock, which has wires of its own.
    """

    def __init__(self, cells: dict[str, Any]) -> None:
        self.names, self.cells = list(cells), list(cells.values())
        self.kinds = [cell["type"] for cell in self.cells]
        drivers, sinks = {}, []
        for number, cell in enumerate(self.cells):
            for port, bits in cell["connections"].items():
                if bits and cell["port_directions"][port] == "output":
                    drivers[bits[0]] = number, port
                elif bits and port not in _CLOCKS:
                    sinks.append((bits[0], number, port))
        self.arcs = [Arc(*drivers[bit], sink, port) for bit, sink, port in sinks if bit in drivers]
        self.group, self.place = np.full((2, len(cells)), -1)
        self.members: list[list[int]] = []
        links = self._links()
        for number in range(len(cells)):
            if self.group[number] < 0:
                self._gather(number, links)

    def _links(self) -> dict[int, list[tuple[int, int]]]:
        """For each cell, those that a dedicated wire ties to it, and how many places after it they stand."""
        links: dict[int, list[tuple[int, int]]] = defaultdict(list)

        def link(first: int, second: int, distance: int) -> None:
            links[first].append((second, distance))
            links[second].append((first, -distance))

        for source, _, sink, port in self.arcs:
            if port in ("FXA", "FXB"):  # A wide multiplexer stands between the two that it chooses from.
                reach = 1 if self.cells[source]["connections"].get("F1") else 2
                link(sink, source, reach if port == "FXA" else -reach)
            elif port in ("FCI", "F1", "DI"):
                link(sink, source, {"FCI": -1, "F1": 1, "DI": 0}[port])
        first: dict[str, tuple[int, int]] = {}
        for number, name in enumerate(self.names):
            if part := _LUT_RAM.fullmatch(name):
                place = int(part[3] or 0) + (4 if part[2] != "DPRAM_COMB" else 0)
                other, other_place = first.setdefault(part[1], (number, place))
                link(other, number, place - other_place)
        return links

    def _gather(self, start: int, links: dict[int, list[tuple[int, int]]]) -> None:
        places, waiting = {start: 0}, [start]
        while waiting:
            cell = waiting.pop()
            for other, distance in links.get(cell, ()):
                if other not in places:
                    places[other] = places[cell] + distance
                    waiting.append(other)
        least = min(places.values())
        for cell, place in places.items():
            self.group[cell], self.place[cell] = len(self.members), place - least
        self.members.append(list(places))
