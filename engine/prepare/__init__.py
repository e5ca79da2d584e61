"""From a table to points: `make_plan`, `RowReader`, then `prepare`. Both APIs prepare their data with this code."""

from crossedge.prepare.columns import MISSING, Column, Levels, take
from crossedge.prepare.data import PreparedData, prepare
from crossedge.prepare.features import FeatureChooser
from crossedge.prepare.grouping import find_units
from crossedge.prepare.plan import Plan, make_plan
from crossedge.prepare.rows import RowReader
from crossedge.prepare.space import Space, SpaceSpec
from crossedge.prepare.table import Data, MemoryTable, Rows, Table
