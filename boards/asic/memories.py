"""The model of a RAM macro, which no library of standard cells holds. See docs/asic.md."""

import math

from keelnet.boards.asic.netlist import Macro

MODEL = "OpenRAM's 512 x 32 two-port macro for sky130, scaled by size, whatever the library"
# Those of sky130_sram_2kbyte_1rw1r_32x512_8, typical, at 1.8 V (github.com/VLSIDA/sky130_sram_macros).
_WIDTH, _BITS = 32, 32 * 512
_AREA = 683.1 * 416.54  # µm²
_ACCESS = 5.39e-12  # Joules for both edges of a read. A write takes 1% less.
_LEAKAGE = 1.38e-6  # Watts
PERIOD = 5.156e-9  # The least, in seconds.


def _scale(macro: Macro) -> float:
    return macro.width * macro.depth / _BITS


def area(macro: Macro) -> float:
    return _AREA * _scale(macro)


def leakage(macro: Macro) -> float:
    return _LEAKAGE * _scale(macro)


def access(macro: Macro) -> float:
    """Joules. They grow with the side of the array, or with the word if that is wider."""
    return _ACCESS * max(math.sqrt(_scale(macro)), macro.width / _WIDTH)
