"""MAT files of versions 4 to 7, through scipy. Version 7.3 is HDF5."""

import math
from pathlib import Path

from scipy.io import loadmat, whosmat

from modetrack_sources.files.arrays import LOADED_WHOLE, flattened
from modetrack_sources.files.table import Table, check_loadable, ignored
from modetrack_sources.files.variables import UNREADABLE, table_of


def read_mat(path: Path) -> Table:
    try:
        sizes = [8 * math.prod(shape) for _, shape, _ in whosmat(path, appendmat=False)]
    except TypeError:  # it cannot list a string or a table, though it can load what is beside one
        sizes = [path.stat().st_size]
    check_loadable(sum(sizes), LOADED_WHOLE)
    variables = loadmat(path, appendmat=False, simplify_cells=True)
    objects = [name for name, value in variables.items() if type(value).__name__ == "MatlabOpaque"]
    readable = {name: value for name, value in variables.items() if name not in objects}
    return table_of(dict(flattened(readable)), ignored(UNREADABLE, objects))
