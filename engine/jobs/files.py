"""Importing data, and keeping a file's dataset in step with the file."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from crossedge.errors import find_name, require
from crossedge.runtime import in_background, log
from crossedge.storage import datasets, schema
from crossedge.storage.names import unused
from crossedge.storage.session import Session
from crossedge.storage.store import Store

SETTLED_SECONDS = 0.1  # a file changed this lately could change again without its time stamps showing it


def name_for(path: Path) -> str:
    return "stdin" if str(path) == "-" else Path(path.name.removesuffix(".gz")).stem


def _stamps(path: Path) -> list[int] | None:
    found = path.stat()
    fine = found.st_ctime_ns % 10**9  # some file systems count in whole seconds, or twos
    settled = time.time() - found.st_ctime > (SETTLED_SECONDS if fine else 2)
    return [found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns] if settled else None


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def add(store: Store, name: str, data: Any, replace: bool, options: dict[str, Any]) -> dict[str, Any]:
    """Import data as a dataset, and describe what was understood."""
    return _add(store, data, options, lambda _: (name, replace))


def _add(store: Store, data: Any, options: dict[str, Any], choose: Any) -> dict[str, Any]:
    """`choose` gives the name and whether to replace, once the write lock is held."""
    from crossedge.storage import frames
    from crossedge.storage.reading import load, paths_of

    paths = paths_of(data) or []
    data = paths or frames.to_arrow(data)
    aside = {} if paths else frames.categorical(data)
    source = paths[0].resolve() if len(paths) == 1 and paths[0].is_file() else None
    stamps, digest = (_stamps(source), in_background(_digest, source)) if source else (None, None)
    if digest and not stamps:
        digest.result()  # nothing else could show that the file changed between its digest and its reading

    def use(session: Session, select: str) -> dict[str, Any]:
        name, replace = choose(session)
        if replace is None:
            return datasets.describe(session, datasets.named(session, name))
        state: dict[str, Any] = {}
        if source and digest:
            state = {"digest": digest.result(), "stamps": stamps, "options": options}
            if stamps not in (None, _stamps(source)):
                state["digest"] = None  # it changed meanwhile, so the next question reads it again
        return datasets.describe(
            session, datasets.store(session, name, select, replace, str(source) if source else None, state, aside)
        )

    described, understood = load(store, data, options, (), use)
    return described | {"read_as": understood}


def _of_file(session: Session, path: Path) -> Any:
    return max(session.find(schema.datasets, source=str(path.resolve())), key=lambda one: one.dataset_id, default=None)


def _unchanged(dataset: Any, path: Path) -> bool:
    state = json.loads(dataset.source_state)
    if state["stamps"] and state["stamps"][0] != path.stat().st_size:
        return False
    return bool(state["stamps"] and state["stamps"] == _stamps(path)) or state["digest"] == _digest(path)


def resolve(store: Store, source: str | Path) -> tuple[str, bool]:
    """The dataset that a name or a file stands for, and whether it was created just now.

    A changed file replaces its dataset's rows, unless the dataset has been changed too: then it becomes a new one.
    """
    require(isinstance(source, str | Path), "A source is a dataset's name or a file; `add` an array or frame first.")
    path, known, earlier = Path(source).expanduser(), {}, None
    if store.exists():
        with store.read() as session:
            known = datasets.catalogue(session)
            earlier = _of_file(session, path) if path.is_file() else None
    is_stream = str(source) == "-" or (path.exists() and not path.is_dir() and not path.is_file())
    if not is_stream and (not path.is_file() or (isinstance(source, str) and source in known)):
        looks_like_file = (path.suffix or len(path.parts) > 1) and str(source).casefold() not in map(
            str.casefold, known
        )
        require(not looks_like_file, f"There is no file or dataset {str(source)!r}; check the path.")
        require(known, f"There is no file {str(source)!r}, and {store.path} holds no dataset; check the name and --db.")
        dataset = known[find_name(str(source), known, "dataset")]
        if dataset.source and Path(dataset.source).is_file() and not _unchanged(dataset, Path(dataset.source)):
            log.warning(
                "%s has changed since it was imported as %r; name the file to ask about its new content.",
                dataset.source,
                dataset.name,
            )
        return dataset.name, False
    if earlier and _unchanged(earlier, path):
        if earlier.edited:
            log.warning(
                "The dataset %r has been changed since it was imported from %s; the answer is about the dataset.",
                earlier.name,
                source,
            )
        return earlier.name, False
    created = []

    def choose(session: Session) -> tuple[str, bool | None]:
        current = None if is_stream else _of_file(session, path)
        if current and _unchanged(current, path):  # another process was first
            return current.name, None
        if current and not (current := datasets.adopt_edits(session, current.name)).edited:
            return current.name, True
        created.append(unused(name_for(path), {name.casefold() for name in datasets.catalogue(session)}))
        if current:
            log.warning("%s has changed, and so has its dataset %r, which is kept as it is.", source, current.name)
        return created[-1], False

    described = _add(store, path, json.loads(earlier.source_state)["options"] if earlier else {}, choose)
    log.info(
        "Imported %s as %r: %s rows, %d columns.",
        source,
        described["name"],
        f"{described['rows']:,}",
        len(described["columns"]),
    )
    return described["name"], bool(created)
