"""Changing a finished design's clock: the PLL's dividers and the UART's divisor, and nothing else.

Neither moves a cell or a wire, so a routed design's timing holds at the new clock.
"""

import json
import re
from collections.abc import Mapping

from keelnet.boards.ecp5.clock import DIVISOR_CELLS, PLL_CELL, Clock


def retune_netlist(netlist: str, clock: Clock) -> str:
    """Yosys's JSON, at `clock`."""
    design = json.loads(netlist)
    cells = design["modules"]["top"]["cells"]
    cells[PLL_CELL]["parameters"] |= {name: f"{value:032b}" for name, value in clock.parameters.items()}
    for name, table in _tables(clock).items():
        cells[name]["parameters"]["INIT"] = table
    return json.dumps(design)


def retune_configuration(text: str, sites: Mapping[str, str], old: Clock, new: Clock) -> str:
    """Project Trellis's text configuration of a design that was routed at `old`, at `new`."""
    before, after = _words(sites, old), _words(sites, new)
    for place, bits in before.items():
        text, count = re.subn(f"({place} ){bits}$", rf"\g<1>{after[place]}", text, flags=re.MULTILINE)
        if count != 1:
            raise RuntimeError(f"The configuration has {count} settings that match {place} {bits}")
    return text


def _tables(clock: Clock) -> dict[str, str]:
    return {name: str(clock.divisor >> bit & 1) * 16 for bit, name in enumerate(DIVISOR_CELLS)}


def _words(sites: Mapping[str, str], clock: Clock) -> dict[str, str]:
    """The bits of each setting, under a pattern for the text that leads up to them."""
    # The chip stores a divider less one.
    words = {
        f"word: {name}": f"{value - name.endswith('_DIV'):07b}" for name, value in clock.parameters.items()
    }
    for name, table in _tables(clock).items():
        x, y, lut = sites[name].split("/")  # As in X4/Y52/SLICED.K0.
        words[rf"\.tile R{y[1:]}C{x[1:]}:PLC2\n(?:.+\n)*?word: {lut}\.INIT"] = table
    return words
