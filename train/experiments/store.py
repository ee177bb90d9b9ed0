"""An experiment's folder. Each finished run has a file, named after all that decided its result."""

import csv
import hashlib
import io
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from keelnet.files import atomic
from keelnet.model.errors import KeelnetError
from keelnet.text import cell

FORMAT = 1
_MARK = "experiment.json"


def key(*settings: object) -> str:
    return hashlib.sha256(repr((FORMAT, settings)).encode()).hexdigest()[:16]


class Store:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self._mark = folder, json.dumps({"keelnet_experiment": FORMAT, "name": name})
        mark = folder / _MARK
        ours = mark.is_file() and mark.read_bytes() == self._mark.encode()
        if not ours and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise KeelnetError(f"{folder} is in use, and not by this experiment; name a new folder with -o.")

    def claim(self) -> Path:
        """Before the first write, and no sooner: a command that is refused leaves nothing behind."""
        self._write(_MARK, self._mark)
        return self.folder

    def checkpoint(self, run: Mapping[str, Any]) -> Path:
        return self.folder / "checkpoints" / "{features}_{network}_{key}-{seed}.pt".format_map(run)

    def add(self, run: Mapping[str, Any]) -> None:
        self._write("runs/{key}-{seed}.json".format_map(run), json.dumps(run))

    def runs(self, keys: Collection[str]) -> tuple[list[dict[str, Any]], int]:
        """Those with one of `keys`, and how many others there are. One that is not whole counts as undone."""
        runs, others = [], 0
        for path in sorted(self.folder.glob("runs/*-*.json")):
            if path.name.partition("-")[0] not in keys:
                others += 1
                continue
            with suppress(ValueError, KeyError, TypeError):
                run = json.loads(path.read_bytes())
                if not (run["hardware"] or {}).get("saved") or self.checkpoint(run).is_file():
                    runs.append(run)
        return runs, others

    def table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> list[Path]:
        """With no rows, it removes the table of other runs."""
        if not rows:
            (self.folder / f"{name}.csv").unlink(missing_ok=True)
            return []
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(rows[0])
        writer.writerows(map(_cell, row.values()) for row in rows)
        return [self._write(f"{name}.csv", text.getvalue())]

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as scratch:
            scratch.write_text(text, "utf-8")
        return path


def _cell(value: object) -> object:
    return cell(value) if isinstance(value, str) else round(value, 2) if isinstance(value, float) else value
