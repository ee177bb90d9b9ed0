"""What a Liberty cell does, as equations. A flip-flop is its two latches."""

from typing import NamedTuple

from keelnet.boards.asic import truth
from keelnet.boards.asic.liberty import Group

MOST_INPUTS = 6  # Of an equation, whose truth table is then one word.
HELD = "keelnet_held"  # A latch that opens while the clock is low; nothing follows it until the clock rises.
_PLAIN_KINDS = {(1, 0b10): "buffer", (1, 0b01): "inverter", (2, 0b1000): "and"}
_STORAGE = {"ff": ("clocked_on", "next_state"), "latch": ("enable", "data_in")}


class Behaviour(NamedTuple):
    kind: str  # One of `_PLAIN_KINDS`, flip-flop, latch, clock gate or other.
    inputs: list[str]  # Of the three kinds with a clock: that, then the data or the enable, then any others.
    outputs: list[str]
    equations: dict[str, str]  # For each output and each inner node.
    opens_low: bool = False  # A latch's clock.

    @property
    def stores(self) -> bool:
        return HELD in self.equations

    def condition(self, when: str) -> str:
        """`when` in terms of pins, and of inputs alone where the outputs follow from them."""
        shown = {self.equations[pin]: pin for pin in self.outputs}  # A state stands for its pin.
        when = truth.substituted(when, shown if self.stores else self.equations)
        if when:
            truth.truth(when)  # Refuses it now, if it cannot be read.
        return when


def behaviour(cell: Group) -> Behaviour | None:
    """None for a cell that the flow has no use for, or cannot simulate.

    Names go into Verilog and other tools' files, so a cell is used only if all its names are plain.
    """
    pins = [pin for pin in cell.all("pin") if pin.get("direction") != "internal"]
    inputs, outputs = ([pin for pin in pins if pin.get("direction") == way] for way in ("input", "output"))
    supplies = [pin for pin in cell.all("pg_pin") if pin.get("pg_type").endswith("_power")]
    if (
        not all(truth.NAME.fullmatch(group.name) for group in (cell, *pins))
        or not outputs
        or len(inputs + outputs) < len(pins)
        or len(supplies) > 1
        or cell.all("bus", "bundle")
        or any(pin.get("three_state") for pin in outputs)
    ):
        return None
    functions = {pin.name: pin.get("function") for pin in outputs}
    if style := cell.get("clock_gating_integrated_cell"):
        found = _clock_gate(inputs, outputs[0].name) if style.startswith("latch_posedge") else None
    elif storage := cell.all(*_STORAGE):
        found = _storage(storage[0], [pin.name for pin in inputs], functions)
    else:
        found = _logic([pin.name for pin in inputs], functions)
    if not found or len(found.outputs) < len(outputs):
        return None
    for expression in found.equations.values():
        used = truth.names(expression)
        if not expression or len(used) > MOST_INPUTS or not set(used) <= {*found.inputs, *found.equations}:
            return None
        truth.truth(expression)
    return found


def _logic(inputs: list[str], functions: dict[str, str]) -> Behaviour | None:
    (output, function), *others = functions.items()
    if others or not function or set(truth.names(function)) != set(inputs) or len(inputs) > MOST_INPUTS:
        return None
    kind = _PLAIN_KINDS.get((len(inputs), truth.packed(function)), "other")
    return Behaviour(kind, inputs, [output], functions)


def _latch(opens: str, data: str, state: str) -> str:
    return f"({opens})&({data}) | !({opens})&{state}"


def _clock_gate(inputs: list[Group], output: str) -> Behaviour | None:
    roles = ("clock_gate_clock_pin", "clock_gate_enable_pin", "clock_gate_test_pin")
    pins = [pin.name for role in roles for pin in inputs if pin.flag(role)]
    if len(pins) != len(inputs) or len(pins) < 2:
        return None
    equations = {HELD: _latch(f"!{pins[0]}", "|".join(pins[1:]), HELD), output: f"{pins[0]}&{HELD}"}
    return Behaviour("clock gate", pins, [output], equations)


def _storage(group: Group, inputs: list[str], functions: dict[str, str]) -> Behaviour | None:
    clock, data = map(group.get, _STORAGE[group.kind])
    state, _, inverse = (name.strip() for name in group.name.partition(","))
    main = [*truth.names(clock), *truth.names(data)]
    if len(set(main) & set(inputs)) != 2 or len(main) != 2 or not truth.NAME.fullmatch(state):
        return None  # As with a scan input or an enable.
    rising, outputs = truth.packed(clock) == 0b10, list(functions)
    functions = {pin: truth.substituted(text, {inverse: f"!{state}"}) for pin, text in functions.items()}
    if group.kind == "latch":
        if len(inputs) > 2 or truth.packed(data) != 0b10 or list(functions.values()) != [state]:
            return None
        # Latches serve only in clock gates, so the state is the one that is held.
        return Behaviour(
            "latch", main, outputs, {HELD: _latch(clock, data, HELD), outputs[0]: HELD}, not rising
        )

    def forced(value: str) -> str:
        return f"!({group.get('clear', '0')}) & (({group.get('preset', '0')}) | {value})"

    stages = {HELD: forced(_latch(f"!({clock})", data, HELD)), state: forced(_latch(clock, HELD, state))}
    others = [pin for pin in inputs if pin not in main]
    return Behaviour("flip-flop", main + others, outputs, stages | functions) if rising else None
