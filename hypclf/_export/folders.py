"""Replace the files of an export, so that a folder always holds a whole one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hypclf._replace import clear_litter, scratch_folder, seal, sole_writer
from hypclf.serving import PENDING

from .layouts import LAYOUTS, Layout, file_names


@contextmanager
def staged(folder: str | os.PathLike, marker: str) -> Iterator[Path]:
    """Yield a draft folder, whose files go into ``folder`` only if the block succeeds.

    They replace those of an earlier export, which its ``marker`` lists. Any other file
    is the user's, and is kept.

    One rename makes the draft the folder's pending export. That stays whole while its
    files are put in place, so whoever finds it can read it or finish the work.
    """
    layout = LAYOUTS[marker]
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"Expected the path of a folder, but {folder} is a file.")

    # The draft lies inside the folder, which may be a mount point.
    with _created(folder), scratch_folder(folder) as scratch:
        with sole_writer(folder):
            _finish_pending(folder)
            layout.refuse_clashes(folder, [marker, *layout.usual])
        clear_litter(folder)

        draft = scratch / "export"
        draft.mkdir()
        yield draft

        layout.list_files(draft)
        with sole_writer(folder):
            _finish_pending(folder)  # Another export may have been killed meanwhile.
            names = file_names(draft)
            layout.refuse_clashes(folder, names)
            for name in names:
                seal(draft / name, like=layout.permissions_model(folder, name))
            draft.replace(folder / PENDING)
            _finish_pending(folder)


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Make a folder if it is absent, and remove it again if it stays empty."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _finish_pending(folder: Path) -> None:
    """Put a pending export's files in place. After a kill, this can start again."""
    pending = folder / PENDING
    if not pending.exists():
        return
    layout = _layout_of(pending)
    layout.refuse_clashes(folder, [layout.marker])
    names = file_names(pending)
    outdated = layout.files_of_export(folder).difference(names)
    gates = [name for name in layout.gates if name in names or name in outdated]

    for name in gates:
        (folder / name).unlink(missing_ok=True)

    with scratch_folder(folder) as scratch:
        for number, name in enumerate(layout.in_order(names)):
            if name == layout.marker:  # Only the marker that this replaces lists them.
                for earlier in outdated:
                    _remove(folder, earlier)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            twin = scratch / str(number)
            _link_or_copy(pending / name, twin)
            twin.replace(folder / name)
        # Removed where it stands, it would for a moment be pending and not whole.
        pending.replace(scratch / "finished")


def _layout_of(pending: Path) -> Layout:
    for layout in LAYOUTS.values():
        if pending.is_dir() and layout.files_of_export(pending):
            return layout
    raise ValueError(
        f"{pending} is in the way, and is no export. Move it, or choose a new folder."
    )


def _remove(folder: Path, name: str) -> None:
    """Remove a file, and the subfolder that this leaves empty."""
    path = folder / name
    path.unlink(missing_ok=True)
    with suppress(OSError):
        path.parent.rmdir()


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # FAT and most mounted buckets have no hard links.
        shutil.copyfile(source, target)
        seal(target, like=source)
