"""From runs to the papers' tables: each metric's mean and deviation over repeats, on both splits."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keelnet.train.experiments.papers import Table
from keelnet.train.experiments.run import METRICS

Row = dict[str, Any]

SPLITS = ("random", "groups")
CELL = ("task", "features", "network")
EVERYTHING = Table("results", "Every cell", (*CELL, "form", "snr"), {})
_COSTS = ("parameters", "macs")
_OF_RUN = (*CELL, "kind", "split", "seed", *_COSTS, "training_frames")


def scores(runs: Sequence[Row]) -> list[Row]:
    """A row for each form of each run at each SNR."""
    return [
        _part(run, _OF_RUN) | _part(score, ("form", "snr", "frames", *METRICS))
        for run in runs
        for score in run["scores"]
    ]


def tabulate(table: Table, scores: Sequence[Row]) -> list[Row]:
    """An average takes only what all rows have, so that a part of the grid gives a fair table too."""
    open_columns = [column for column in CELL if column not in table.by]
    # By row and split, then by what is averaged over, then by seed.
    found: dict[tuple, dict[tuple, dict[int, Row]]] = defaultdict(lambda: defaultdict(dict))
    for score in scores:
        if all(score[column] in values for column, values in table.where.items()):
            name, part = (tuple(_part(score, columns).values()) for columns in (table.by, open_columns))
            found[name, score["split"]][part][score["seed"]] = score
    common = [part for part in next(iter(found.values()), {}) if all(part in own for own in found.values())]
    rows = []
    for name in dict.fromkeys(name for name, _ in found) if common else ():
        row = dict(zip(table.by, name, strict=True))
        row["covers"] = " ".join(dict.fromkeys(value for part in common for value in part))
        some = next(found[name, split] for split in SPLITS if (name, split) in found)
        for cost in _COSTS:
            row[cost] = round(statistics.mean(next(iter(some[part].values()))[cost] for part in common))
        for split in SPLITS:
            row |= _summary(split, [found.get((name, split), {}).get(part, {}) for part in common])
        rows.append(row)
    return rows


def hardware(runs: Sequence[Row], snr: float | None, checkpoint: Callable[[Row], Path]) -> list[Row]:
    """For the first repeat on the split by groups: what each cell costs on the board, or what stops it."""
    rows = []
    for run in runs:
        if run["split"] == "groups" and run["seed"] == 0 and (found := run["hardware"]):
            forms = {score["form"]: score for score in run["scores"] if score["snr"] == snr}
            rows.append(
                _part(run, (*CELL, *_COSTS))
                | {
                    f"{form}_accuracy": forms.get(form, {}).get("accuracy")
                    for form in ("float", "pruned", "hardware")
                }
                | {"hardware_f1": forms.get("hardware", {}).get("f1")}
                | {key: found.get(key) for key in ("sparsity", "cycles", "stopped_by")}
                | {"checkpoint": str(checkpoint(run)) if found.get("saved") else None}
            )
    return rows


def winners(results: Sequence[Row], hardware: Sequence[Row], snr: float | None) -> list[Row]:
    """For each task, by F1 on the split by groups: the best cell in float, and the best on the hardware."""
    cells = [row for row in results if (row["form"], row["snr"]) == ("float", snr) and row["groups_repeats"]]
    best = []
    for task in dict.fromkeys(row["task"] for row in cells):
        first = max((row for row in cells if row["task"] == task), key=lambda row: row["groups_f1"])
        saved = [row for row in hardware if row["task"] == task and row["checkpoint"]]
        deployed = max(saved, key=lambda row: row["hardware_f1"], default=None)
        best.append(_part(first, CELL) | {"f1": first["groups_f1"], "deployable": deployed})
    return best


def _summary(split: str, parts: Sequence[Mapping[int, Row]]) -> Row:
    seeds = [seed for seed in parts[0] if all(seed in part for part in parts)]
    row: Row = {f"{split}_repeats": len(seeds)}
    for metric in METRICS:
        each = [[part[seed][metric] for part in parts] for seed in seeds]
        means = [statistics.fmean(values) for values in each if None not in values]
        row[f"{split}_{metric}"] = statistics.fmean(means) if means else None
        row[f"{split}_{metric}_sd"] = statistics.stdev(means) if len(means) > 1 else None
    return row


def _part(row: Row, columns: Sequence[str]) -> Row:
    return {column: row[column] for column in columns}
