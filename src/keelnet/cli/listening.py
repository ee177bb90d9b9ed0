"""The commands that give decisions on audio."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import keelnet
from keelnet import KeelnetError
from keelnet.cli.common import Channel, Folder, Json, complain, show, with_frontend
from keelnet.text import line

_POLL_S = 0.02


def run(
    folder: Folder,
    port: Annotated[
        str, Option(help="A serial device, sim (the virtual board) or model (the golden model).")
    ],
    audio: Annotated[
        list[Path] | None, Argument(help="Audio files, folders, or - for standard input.")
    ] = None,
    card: Annotated[str | None, Option(metavar="NAME", help="Record from a sound card, or default.")] = None,
    average: Annotated[
        int | None, Option(metavar="FRAMES", help="Frames in each decision. Default: the design's.")
    ] = None,
    channel: Channel = None,
    rate: Annotated[int | None, Option(min=1, help="Standard input is raw samples at this rate.")] = None,
    encoding: Annotated[str, Option(help="Of raw samples: s16le, s24le, s32le, f32le or u8.")] = "s16le",
    channels: Annotated[int, Option(min=1, help="Of raw samples.")] = 1,
    raven: Annotated[Path | None, Option(metavar="FOLDER", help="Write Raven selection tables.")] = None,
    audacity: Annotated[Path | None, Option(metavar="FOLDER", help="Write Audacity labels.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw spectrograms with the decisions.")
    ] = None,
    live: Annotated[bool, Option("--live", help="Show each class's logit as it changes.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print the decisions as CSV.")] = False,
    as_json: Json = False,
) -> None:
    """Classify audio."""
    from keelnet.classify import classify
    from keelnet.cli import views
    from keelnet.host.audio import AudioError, find
    from keelnet.host.streams import Pipe, SoundCard
    from keelnet.notes import Notes, Outputs

    if live + as_csv + as_json > 1:
        raise KeelnetError("Choose one of --live, --csv and --json.")
    if not audio and not card:
        raise KeelnetError("Name audio files or folders, - for standard input, or a sound card with --card.")
    design, faults = with_frontend(folder), 0
    sources: list[Any] = []
    for path in audio or ():
        try:
            sources += [Pipe(rate, encoding, channels)] if str(path) == "-" else find(path)
        except AudioError as fault:
            faults += complain(fault)
    sources += [SoundCard(card, channel or 1)] if card else []
    kinds = {
        "raven": (raven, ".Table.1.selections.txt"),
        "audacity": (audacity, ".txt"),
        "plot": (plot, ".png"),
    }
    names = list(map(str, sources))
    outputs = {kind: Outputs(place, names, suffix) for kind, (place, suffix) in kinds.items() if place}

    view = views.live if live else views.table if as_csv else views.json_lines if as_json else views.plain
    connection = nullcontext(design) if port == "model" else keelnet.connect(port, design)
    with connection as board, view(design.labels) as write:
        for source in sources:
            notes = Notes(str(source), design, channel or 1, outputs)
            try:
                for decision in classify(source, design, notes.tap(board.hear), average, channel):
                    write(decision)
                    notes.add(decision)
            except AudioError as fault:
                faults += complain(fault)
            finally:  # Ctrl-C is how a live recording ends.
                notes.write()
    if faults:
        raise typer.Exit(1)


def listen(
    folder: Folder,
    port: Annotated[str, Option(help="The board's serial device.")],
    seconds: Annotated[float, Option(help="Stop after this long. Default: at Ctrl-C.")] = float("inf"),
    as_json: Json = False,
) -> None:
    """Show the decisions that a board makes on its I2S input, and any overrun or wrong rate."""
    from keelnet.monitor import Monitor

    design = with_frontend(folder)
    if port == "model":
        raise KeelnetError("The golden model has no I2S input; name a board's serial device.")
    with keelnet.connect(port, design) as board:
        monitor, began, faults = Monitor(design, board.listen()), time.monotonic(), 0
        while (now := time.monotonic() - began) < seconds:
            time.sleep(_POLL_S)
            label, problems = monitor.update(board.listen())
            faults += sum(map(complain, problems))
            if label is not None:
                made = {"time": round(now, 2), "label": label}
                show(made, as_json, lambda made: print(f"{made['time']:.2f}\t{line(made['label'])}"))
    if faults:
        raise typer.Exit(1)


COMMANDS = {"run": run, "listen": listen}
