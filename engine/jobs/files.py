"""Finding or importing the dataset that a file stands for."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from crossedge.errors import InputError, UnclearFileError, database_option, find_name, on_command_line, require
from crossedge.options import Record
from crossedge.runtime import log
from crossedge.storage import rebuilding
from crossedge.storage.catalogue import datasets, inputs
from crossedge.storage.catalogue.conventions import Conventions
from crossedge.storage.catalogue.inputs import Incoming
from crossedge.storage.names import unused
from crossedge.storage.schema import DatasetRecord
from crossedge.storage.session import Session
from crossedge.storage.store import Store


class Resolved(NamedTuple):
    name: str
    created: bool = False  # whether the dataset was imported just now


def name_for(path: Path) -> str:
    return "stdin" if str(path) == "-" else inputs.unpacked_name(path).stem


def _of_file(session: Session, path: Path) -> DatasetRecord | None:
    return max(session.find(DatasetRecord, source=inputs.path_text(path)), key=lambda one: one.dataset_id, default=None)


def _unchanged(dataset: DatasetRecord, path: Path) -> bool:
    state = json.loads(dataset.source_state)
    if state["stamps"] and state["stamps"][0] != path.stat().st_size:
        return False
    is_untouched = bool(state["stamps"]) and state["stamps"] == inputs.stamps(path)
    return is_untouched or state["digest"] == inputs.file_digest(path)


def _is_named(dataset: DatasetRecord, name: str | None) -> bool:
    return name is not None and dataset.name.casefold() == name.casefold()


def _stands_for(session: Session, dataset: DatasetRecord, path: Path, beside: str | None) -> bool:
    """Whether naming an unchanged file may mean its dataset, with whatever has been done to that since.

    An edited one may if the user knows it by the file's name. As one of two tables, it must hold just the file's rows.
    """
    if not dataset.edited:
        return True
    if beside is None and (dataset.follows is not False or _is_named(dataset, name_for(path))):
        return True
    return not _is_named(dataset, beside) and inputs.holds_first_file_only(session, dataset)


def resolve(store: Store, source: str | Path, beside: str | None = None) -> Resolved:
    """The dataset that a name or a file stands for. `beside` names the other side of the question.

    A changed file replaces the rows of the dataset that an earlier question made of it, so that its trees can be
    updated. One that the user has imported, changed or named as another side stays, and the file gets a new one.
    """
    require(isinstance(source, str | Path), "A source is a dataset's name or a file; `add` an array or frame first.")
    path, known, earlier = Path(source).expanduser(), {}, None
    if store.exists():
        with store.read(light=True) as session:
            known = datasets.catalogue(session)
            earlier = _of_file(session, path) if path.is_file() else None
            stands_for_file = earlier is not None and _stands_for(session, earlier, path, beside)
    is_stream = str(source) == "-" or (path.exists() and not path.is_dir() and not path.is_file())
    if not is_stream and (not path.is_file() or (isinstance(source, str) and source in known)):
        return Resolved(_by_name(store, str(source), known))

    if earlier and stands_for_file and _unchanged(earlier, path):
        if earlier.edited:
            note = "The dataset %r has been changed since it was imported from %s; the answer is about the dataset."
            log.warning(note, earlier.name, source)
        return Resolved(earlier.name)

    def keep(session: Session, incoming: Incoming, options: Record) -> Resolved:
        current = None if is_stream else _of_file(session, path)
        if (
            current and _stands_for(session, current, path, beside) and _unchanged(current, path)
        ):  # another process was first
            return Resolved(current.name)
        replace = current is not None and not _is_named(current, beside) and _is_disposable(session, current)
        taken = {name.casefold() for name in datasets.catalogue(session)}
        name = current.name if current and replace else unused(name_for(path), taken)
        if current and not replace:
            session.update(DatasetRecord, current.dataset_id, follows=False)
            log.info("%s differs from the dataset %r, which is kept as it is.", source, current.name)
        dataset = datasets.store(session, name, incoming, replace, options, follows=True)
        width = len(datasets.columns(session, dataset))
        log.info("Imported %s as %r: %s rows, %d columns.", source, name, f"{dataset.rows:,}", width)
        return Resolved(name, not replace)

    try:
        return _read_again(store, path, earlier, keep)
    except UnclearFileError as error:  # questions take no options for reading
        importing = "import" if on_command_line.get() else "Database.add"
        raise UnclearFileError(f"{error} `{importing}` takes that option.") from error


def _by_name(store: Store, name: str, known: dict[str, DatasetRecord]) -> str:
    is_known = name.casefold() in map(str.casefold, known)
    looks_like_file = (Path(name).suffix or len(Path(name).parts) > 1) and not is_known
    require(not looks_like_file, f"There is no file or dataset {name!r}; check the path.")
    require(known, f"There is no file {name!r}, and {store.path} holds no dataset; check it and {database_option()}.")
    dataset = known[find_name(name, known, "dataset")]
    if dataset.source and Path(dataset.source).is_file() and not _unchanged(dataset, Path(dataset.source)):
        note = "%s has changed since it was imported as %r; name the file to ask about its new content."
        log.warning(note, dataset.source, dataset.name)
    return str(dataset.name)


def _is_disposable(session: Session, dataset: DatasetRecord) -> bool:
    """Whether a dataset may be replaced: a question imported it, and the user has not edited or customised it."""
    if not dataset.follows:
        return False
    if dataset.table_name.casefold() not in session.table_names():
        return True
    is_edited = datasets.adopt_edits(session, dataset.name).edited
    return not is_edited and not rebuilding.is_customised(session, dataset.table_name)


def _read_again(
    store: Store, path: Path, earlier: DatasetRecord | None, keep: Callable[[Session, Incoming, Record], Resolved]
) -> Resolved:
    """Read a file with the options of its earlier dataset, if they still fit it, and otherwise with none."""
    from crossedge.storage.reading.loading import loading

    state = json.loads(earlier.source_state) if earlier else {}
    options = {name: value for name, value in state.get("options", {}).items() if value is not None}
    known = Conventions.from_json(earlier.conventions if earlier else None)
    # The earlier decimal mark, date order and encoding are used only where the file itself is ambiguous.
    usual = Conventions(known.decimal, known.date_order, options.pop("encoding", known.encoding))
    if earlier and options:
        try:
            with loading(store, path, options, usual) as (session, incoming):
                if _is_laid_out_as(session, earlier, state, incoming):
                    return keep(session, incoming, options)
        except InputError:
            pass  # the reading below says what is wrong, if anything is
        log.warning("%s is laid out differently now, so the options of its earlier import were not used.", path)
    with loading(store, path, sheet := {name: options[name] for name in options.keys() & {"sheet"}}, usual) as loaded:
        return keep(*loaded, sheet)


def _is_laid_out_as(session: Session, earlier: DatasetRecord, state: Record, incoming: Incoming) -> bool:
    if "outline" in state:
        return bool(state["outline"] == incoming.outline)
    # Format 0001 did not store the file's layout, so compare the column names instead.
    return session.types(incoming.parts[0].relation).keys() <= datasets.columns(session, earlier).keys()
