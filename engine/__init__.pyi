from .analyses.bayes import BayesError as BayesError, bayes_error as bayes_error
from .analyses.changes import Changes as Changes, changes as changes
from .analyses.compare import Comparison as Comparison, compare as compare
from .analyses.copula import CopulaDependence as CopulaDependence, copula_dependence as copula_dependence
from .analyses.dependence import Dependence as Dependence, dependence as dependence
from .analyses.duplicates import Duplicates as Duplicates, duplicates as duplicates
from .analyses.fisher import Fisher as Fisher, fisher as fisher
from .analyses.graph import Graph as Graph, graph as graph
from .analyses.mi import Information as Information, mutual_information as mutual_information
from .analyses.report import report as report
from .analyses.represent import Representation as Representation, represent as represent
from .analyses.shift import Shift as Shift, shift as shift
from .analyses.suspects import Suspects as Suspects, suspects as suspects
from .analyses.tree import SpanningTree as SpanningTree, emst as emst, tree as tree
from .errors import (
    CrossedgeError as CrossedgeError,
    InputError as InputError,
    LimitError as LimitError,
    StorageError as StorageError,
)
from .jobs.database import Database as Database, open as open
from .jobs.dataset import Dataset as Dataset
from .options import CommonOptions as CommonOptions, StoredOptions as StoredOptions
from .results import Records as Records, Result as Result
from .transformer import MinimumErrorRepresentation as MinimumErrorRepresentation
from .version import __version__ as __version__
