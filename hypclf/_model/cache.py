"""The vectors of a frozen encoder, kept on disk for each text and shared by workers.

joblib's own cache is keyed by whole arguments, and no two folds pass the same texts.
"""

import hashlib
import json
import sqlite3
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from hypclf._warnings import one_call, warn
from hypclf.serving import Text

# A worker locks a shard while it encodes what the shard lacks, so no text is encoded
# twice. With many shards, the others find one that is free.
_N_SHARDS = 16
_SECONDS_TO_WAIT_FOR_A_SHARD = 0.05
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Encode = Callable[[list[Text]], np.ndarray]


@one_call()
def encode_once(texts: Sequence[Text], encode: Encode, folder: Path) -> np.ndarray:
    """Return ``encode(texts)``, calling it for those that ``folder`` does not hold.

    A cache that cannot be used costs time, with a warning, and never changes a result.
    """
    keys = [hashlib.sha256(json.dumps(text).encode()).digest() for text in texts]
    shards: dict[int, dict[bytes, Text]] = defaultdict(dict)
    for key, text in zip(keys, texts, strict=True):
        shards[key[0] % _N_SHARDS][key] = text

    vectors: dict[bytes, bytes] = {}
    queue = deque(shards)
    while queue:
        shard = queue.popleft()
        path = folder / f"{shard}.sqlite"
        try:
            _fill(path, shards[shard], encode, vectors)
        except _ShardBusy:
            queue.append(shard)
        except (sqlite3.Error, OSError) as error:
            warn_of_bad_cache(folder, error)
            if getattr(error, "sqlite_errorcode", None) in _DAMAGED:
                with suppress(OSError):
                    path.unlink()
            _encode_missing(shards[shard], encode, vectors)
    return np.stack([np.frombuffer(vectors[key], "<f4") for key in keys])


def warn_of_bad_cache(folder: Path, cause: object) -> None:
    """Say that the cache failed, and why."""
    warn(
        f"The cache in memory cannot be used, so texts are encoded afresh: {cause}. "
        f"Check that {folder} can be written to and has space, or delete it."
    )


class _ShardBusy(Exception):
    pass


def _fill(
    path: Path, texts: dict[bytes, Text], encode: Encode, vectors: dict[bytes, bytes]
) -> None:
    """Add the vectors of one shard's texts to ``vectors``, and to its file."""
    path.parent.mkdir(exist_ok=True)
    connection = sqlite3.connect(
        path, timeout=_SECONDS_TO_WAIT_FOR_A_SHARD, isolation_level=None
    )
    with closing(connection):
        try:
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise _ShardBusy from error
            raise
        connection.execute(
            "CREATE TABLE IF NOT EXISTS rows (key PRIMARY KEY, data, crc)"
        )
        query = "SELECT CAST(data AS BLOB), crc FROM rows WHERE key = ?"
        for key in texts:
            for data, crc in connection.execute(query, [key]):
                if data and crc == zlib.crc32(key + data):
                    vectors[key] = data
                else:
                    warn_of_bad_cache(path.parent, "some of its vectors are damaged")
        new = _encode_missing(texts, encode, vectors)
        rows = ((key, vectors[key], zlib.crc32(key + vectors[key])) for key in new)
        connection.executemany("REPLACE INTO rows VALUES (?, ?, ?)", rows)
        connection.execute("COMMIT")


def _encode_missing(
    texts: dict[bytes, Text], encode: Encode, vectors: dict[bytes, bytes]
) -> list[bytes]:
    if missing := [key for key in texts if key not in vectors]:
        encoded = encode([texts[key] for key in missing]).astype("<f4")
        vectors.update(zip(missing, map(np.ndarray.tobytes, encoded), strict=True))
    return missing
