"""The commands that take the core to other people's chips."""

from pathlib import Path
from typing import Annotated

from typer import Option

import keelnet
from keelnet.cli.common import Folder, Json, show


def verilog(
    folder: Folder,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: DESIGN/verilog.")] = None,
    as_json: Json = False,
) -> None:
    """Write the core alone as Verilog, with AXI4-Stream ports and a test bench."""
    from keelnet.export import write

    files = write(keelnet.load(folder), output or folder / "verilog")
    show({"files": list(map(str, files))}, as_json, lambda result: print(*result["files"], sep="\n"))


COMMANDS = {"verilog": verilog}
