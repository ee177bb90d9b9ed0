"""The ECP5 family."""

from keelnet.boards.ecp5.blocks import Ecp5

__all__ = ["Ecp5"]
