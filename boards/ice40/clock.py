"""The iCE40's PLL, and a divider after it, since it makes nothing under 16 MHz."""

from dataclasses import dataclass
from functools import cache
from itertools import product

from amaranth import ClockDomain, Const, Instance, Module, Signal
from amaranth.lib import cdc

from keelnet.boards import clock as common
from keelnet.boards.clock import usable

# From the data sheet.
MIN_DETECTOR_MHZ, MIN_VCO_MHZ, MAX_VCO_MHZ, MIN_OUTPUT_MHZ = 10, 533, 1066, 16
FILTER_EDGES_MHZ = (17, 26, 44, 66, 101)  # Of the phase detector, between the ranges that icepll chooses.
PLL_PIN = {"SG48": "35"}  # The PLL takes over this pin's input, and so must be its pad.
# Half of it is more than the logic reaches, and less than the 50 MHz that the multipliers allow.
MAX_OUTPUT_MHZ = 60


@dataclass(frozen=True)
class Clock(common.Clock):
    output_shift: int
    logic_divider: int

    @property
    def output_mhz(self) -> float:
        return self.vco_mhz / 2**self.output_shift

    @property
    def mhz(self) -> float:
        return self.output_mhz / self.prescale

    @property
    def prescale(self) -> int:
        return self.logic_divider


@cache
def clocks(oscillator_mhz: float) -> list[Clock]:
    # Of equally exact clocks, the one with the fastest phase detector, and then the slowest output.
    dividers = product(
        range(int(oscillator_mhz / MIN_DETECTOR_MHZ), 0, -1), range(8, 1, -1), range(1, 129), range(1, 7)
    )
    options = (Clock(oscillator_mhz, before, loop, shift, logic) for before, logic, loop, shift in dividers)
    return usable(
        clock
        for clock in options
        if MIN_VCO_MHZ <= clock.vco_mhz <= MAX_VCO_MHZ
        and MIN_OUTPUT_MHZ <= clock.output_mhz <= MAX_OUTPUT_MHZ
    )


def pll(clock: Clock, oscillator: Signal, on_pad: bool, output: Signal) -> Module:
    """Drive `output` only once the PLL has been locked for 256 of its cycles.

    That also sees the block RAMs through their first microseconds, in which they read as zero.
    """
    m = Module()
    m.domains.fast = fast = ClockDomain(reset_less=True, local=True)
    lock, locked, divided = Signal(), Signal(), Signal()
    detector = clock.oscillator_mhz / clock.input_divider
    m.submodules.pll = Instance(
        "SB_PLL40_PAD" if on_pad else "SB_PLL40_CORE",
        p_FEEDBACK_PATH="SIMPLE",
        p_DIVR=Const(clock.input_divider - 1, 4),
        p_DIVF=Const(clock.loop_divider - 1, 7),
        p_DIVQ=Const(clock.output_shift, 3),
        p_FILTER_RANGE=Const(1 + sum(detector >= edge for edge in FILTER_EDGES_MHZ), 3),
        **{"i_PACKAGEPIN" if on_pad else "i_REFERENCECLK": oscillator},
        i_RESETB=Const(1),
        i_BYPASS=Const(0),
        o_PLLOUTGLOBAL=fast.clk,
        o_LOCK=lock,
    )
    m.submodules.synchronizer = cdc.FFSynchronizer(lock, locked, o_domain="fast")
    waited, turn = Signal(9), Signal(clock.logic_divider, init=1)  # One-hot.
    with m.If(~waited[-1]):
        m.d.fast += waited.eq(waited + locked)
    m.d.fast += [turn.eq(turn.rotate_left(1)), divided.eq(waited[-1] & turn[: len(turn) // 2].any())]
    m.submodules.buffer = Instance(
        "SB_GB", i_USER_SIGNAL_TO_GLOBAL_BUFFER=divided, o_GLOBAL_BUFFER_OUTPUT=output
    )
    return m
