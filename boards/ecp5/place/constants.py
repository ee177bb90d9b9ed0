"""Sources of 0 and 1 near their users. nextpnr makes one of each, and takes minutes to route it."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from keelnet.boards.ecp5.place.fabric import Fabric, position
from keelnet.boards.ecp5.place.netlist import CONSTANTS

_REGION = 12  # Tiles each way that share a source.


def localise(top: dict[str, Any], fabric: Fabric) -> None:
    """Give a placed module a LUT for each constant in each region that uses it, in an empty slice."""
    cells = top["cells"]
    sources = {cells[name]["connections"]["F"][0]: name for name in CONSTANTS if name in cells}
    users: dict[tuple[int, int, int], list[tuple[list[int], tuple[int, ...]]]] = defaultdict(list)
    for cell in cells.values():
        for port, bits in cell["connections"].items():
            if bits and bits[0] in sources and port not in ("F", "DI"):
                x, y = position(cell)
                users[bits[0], x // _REGION, y // _REGION].append((bits, (x, y)))

    taken = {cell["attributes"].get("BEL", "").rpartition(".K")[0] for cell in cells.values()}
    tiles = np.argwhere(fabric.logic)
    fresh = itertools.count(
        1 + max(bit for net in top["netnames"].values() for bit in net["bits"] if bit != "x")
    )
    for (constant, *_), near in users.items():
        middle = np.mean([place for _, place in near], axis=0)
        nearest = tiles[np.argsort(((tiles - middle) ** 2).sum(1), kind="stable")]
        site = next(
            s for x, y in nearest for letter in "ABCD" if (s := f"X{x}/Y{y}/SLICE{letter}") not in taken
        )
        taken.add(site)
        bit, original = next(fresh), cells[sources[constant]]
        name = f"{sources[constant]}_{bit}"
        cells[name] = original | {
            "attributes": {"BEL": f"{site}.K0"},
            "connections": {port: [bit] if port == "F" else [] for port in original["connections"]},
        }
        top["netnames"][f"{name}_NET"] = {"bits": [bit]}
        for bits, _ in near:
            bits[0] = bit
