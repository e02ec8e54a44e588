"""Files that are downloaded once, and checked whenever they are read."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from hypclf._replace import replacing
from hypclf._sklearn import StrOptions

FETCH_CONSTRAINTS = {
    "subset": [StrOptions({"train", "validation", "test"})],
    "data_home": [str, os.PathLike, None],
    "return_X_y": ["boolean"],
}


@dataclass(frozen=True)
class Source:
    """Where a data set's makers publish it.

    Attributes
    ----------
    folder : str
        The data set's folder inside ``data_home``.
    url : str
        The address of its files, up to their names.
    hashes : dict of str to str
        The SHA-256 of each file, by name.
    """

    folder: str
    url: str
    hashes: dict[str, str]

    def fetch(self, name: str, data_home: str | os.PathLike | None) -> Path:
        """Return the path of a checked file, downloading it if it is absent."""
        home = pooch.os_cache("hypclf") if data_home is None else Path(data_home)
        path = home.expanduser() / self.folder / name
        url, expected = self.url + name, self.hashes[name]

        # pooch would overwrite a file that differs, and it may be the user's own work.
        if path.exists():
            if (found := pooch.file_hash(str(path))) != expected:
                raise ValueError(
                    f"{path} is not the published file: its SHA-256 is {found}, not "
                    f"{expected}. Move or delete it to download it again, or pass "
                    "another data_home."
                )
            return path

        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                pooch.retrieve(url, known_hash=expected, fname=name, path=draft.parent)
        except (OSError, ValueError) as error:
            raise OSError(
                f"Could not download {url}: {error}\nTry again, or get the file "
                f"another way and put it at {path}."
            ) from error
        return path
