"""Bring the alarms' part of a checkpoint up to date. Old layouts are spelt out here."""

import numpy as np

from modetrack.stage import Checkpoint, parts_of, prefixed, version_of

VERSION = 2
# Format 1 packed some entries of a matrix over these columns and then the context's.
ONE, SECONDS, NOISE, VALUE = 0, 1, 2, 5
WINDOWS = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256, 362, 512)


def up_to_date(saved: Checkpoint) -> Checkpoint:
    if version_of(saved, VERSION) == VERSION:
        return saved
    groups = parts_of(saved)
    return {
        "windows": np.array(WINDOWS),
        "started_s": saved["started_s"],
        "context_channels": saved["context"],
        "context_values": saved["context_values"],
        "modes": saved["modes"],
        "first_hz": saved["first_hz"],
        "channels": saved["channels"],
        **prefixed("mode", _watches(groups.get("mode"), len(saved["context"]))),
        **prefixed("error", _watches(groups.get("error"), 0)),
    }


def _watches(old: Checkpoint | None, context: int) -> Checkpoint:
    if old is None:
        return {}
    count, columns = len(old["alarm"]), np.arange(VALUE + 1 + context)
    regressed = (columns == ONE) | (columns >= VALUE)
    packed = np.tile(np.outer(regressed, regressed), (len(WINDOWS), 1, 1))
    packed[0, ONE] = packed[:, ONE, NOISE] = packed[0, NOISE, SECONDS] = True
    moments = np.zeros((count, *packed.shape))
    moments[:, packed] = old["moments"]
    cells, seconds = moments[:, :, ONE, NOISE], moments[:, 0, NOISE, SECONDS]
    in_force, complete, out_of_control, beyond_limit = old["flags"].T
    return {
        "products": moments[:, :, regressed][..., regressed],
        "cells": cells,
        "seconds": seconds,
        "cell_s": seconds / np.maximum(cells[:, 0], 1),
        "in_force": in_force,
        "complete": complete,
        "out_of_control": out_of_control,
        "beyond_limit": beyond_limit,
        "stranded": np.zeros(count, bool),
        "calm_cells": old["calm_cells"],
        "alarm": old["alarm"],
        "alarm_s": np.full(count, np.nan),  # it was not kept
    }
