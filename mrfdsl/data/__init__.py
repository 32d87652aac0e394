"""Reading files, frames and arrays into the arrays that a model declares.

Every source becomes a `Table` or a list of `Examples`. Either is arranged into a `Layout`, which
holds the raw cells of each slot, and those are coded once, by the model's domains.
"""

from mrfdsl.data.files import named_format
from mrfdsl.data.names import EXAMPLE_COLUMN, cell_names, column_names
from mrfdsl.data.options import DataOptions, split_names
from mrfdsl.data.reading import Origin, Reading, read
from mrfdsl.data.sources import is_path
from mrfdsl.data.writing import Columns, write_csv

__all__ = [
    "EXAMPLE_COLUMN",
    "Columns",
    "DataOptions",
    "Origin",
    "Reading",
    "cell_names",
    "column_names",
    "is_path",
    "named_format",
    "read",
    "split_names",
    "write_csv",
]
