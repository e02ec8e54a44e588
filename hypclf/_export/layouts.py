"""Which of a folder's files are an export's, and which are the user's."""

import json
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hypclf import serving

# The entry of a marker that lists the files of its export.
FILES_KEY = "hypclf_files"
_SERVING_CODE = {  # by their names in an exported folder
    f"serving/{path.name}": path
    # Last comes the file that makes a package of them, and so supersedes a serving.py.
    for path in sorted(
        Path(serving.__file__).parent.glob("*.py"),
        key=lambda path: path.name == "__init__.py",
    )
}


@dataclass(frozen=True)
class Layout:
    """The files of one kind of export.

    Attributes
    ----------
    marker : str
        The JSON file that shows a folder to be such an export.
    usual : tuple of str
        The other files of an export of format 1. None may be the user's own.
    is_format_1 : callable
        Recognises the content of a marker of format 1, which lists no files.
    first : tuple of str
        The files to put in place before any other.
    gates : tuple of str
        Files without which nothing loads. Where readers check no checksum, these are
        removed before any other, and put back last in the reverse order, so that a
        mixture cannot be loaded.
    """

    marker: str
    usual: tuple[str, ...]
    is_format_1: Callable[[dict[str, Any]], bool]
    first: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()

    def files_of_export(self, folder: Path) -> set[str]:
        """Name the files of the export in a folder; none, unless its marker is ours."""
        try:
            document = json.loads((folder / self.marker).read_bytes())
        except (FileNotFoundError, IsADirectoryError, ValueError):
            return set()
        match document:
            case {"hypclf_files": list(names)}:
                return {name for name in names if _lies_inside(folder, name)}
            case dict() if self.is_format_1(document):
                return {self.marker, *self.usual}
        return set()

    def list_files(self, draft: Path) -> None:
        """Add the names of a draft's files to its marker, for the next export."""
        document = json.loads((draft / self.marker).read_bytes())
        document[FILES_KEY] = file_names(draft)
        (draft / self.marker).write_text(json.dumps(document, indent=1))

    def refuse_clashes(self, folder: Path, names: Iterable[str]) -> None:
        """Raise an error if writing these files would overwrite any of the user's."""
        ours = self.files_of_export(folder)
        for name in names:
            path = folder / name
            is_theirs = name not in ours and (path.exists() or path.is_symlink())
            if is_theirs or path.is_dir() or path.parent.is_file():
                raise ValueError(
                    f"{folder} has its own {name}, which is no part of an earlier "
                    "export. Choose a new folder, so that nothing of yours is "
                    "overwritten."
                )

    def in_order(self, names: list[str]) -> list[str]:
        """Sort files into the order in which they are put in place."""
        first = [name for name in self.first if name in names]
        last = [name for name in reversed(self.gates) if name in names]
        others = [name for name in names if name not in first + last]
        return first + others + last

    def permissions_model(self, folder: Path, name: str) -> Path:
        """Return the file whose permissions a new file of this name is to have."""
        marker = folder / self.marker
        is_format_1 = marker.exists() and FILES_KEY not in marker.read_text()
        if is_format_1 and name.endswith(".safetensors"):
            return marker  # There the weights were private, though nobody had asked.
        return folder / name


def copy_serving_code(draft: Path) -> None:
    """Give an exported classifier the package that serves it."""
    (draft / "serving").mkdir()
    for name, source in _SERVING_CODE.items():
        shutil.copyfile(source, draft / name)


def file_names(folder: Path) -> list[str]:
    """Name every file in a folder, or below it."""
    files = filter(Path.is_file, folder.rglob("*"))
    return sorted(file.relative_to(folder).as_posix() for file in files)


def _lies_inside(folder: Path, name: str) -> bool:
    return (folder / name).parent.resolve().is_relative_to(folder)


def _describes_a_classifier(document: dict[str, Any]) -> bool:
    match document:
        case {"format": 1, "settings": {}, "checksums": {serving.GRAPH: str()}}:
            return True
    return False


_CLASSIFIER = Layout(
    marker=serving.SETTINGS,
    usual=(serving.GRAPH, serving.TOKENIZER, "requirements.txt", "serving.py"),
    is_format_1=_describes_a_classifier,
    first=tuple(_SERVING_CODE),  # Earlier code may not look for a pending export.
)
_ENCODER = Layout(
    marker="hypclf_encoder.json",
    usual=(
        *("config.json", "model.safetensors", "tokenizer.json"),
        *("tokenizer_config.json", "modules.json", "sentence_bert_config.json"),
        *("1_Pooling/config.json", "config_sentence_transformers.json"),
    ),
    is_format_1=lambda document: document == {"format": 1},
    gates=("model.safetensors", "model.safetensors.index.json", "tokenizer.json"),
)
LAYOUTS = {layout.marker: layout for layout in (_CLASSIFIER, _ENCODER)}
