"""The vectors of a frozen encoder, kept on disk for each text and shared by workers.

joblib's own cache is keyed by whole arguments, and no two folds pass the same texts.
"""

import hashlib
import json
import sqlite3
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from hypclf._nn.tokens import Text

# A worker locks a shard while it encodes what the shard lacks, so no text is encoded
# twice. With many shards, the others find one that is free.
_N_SHARDS = 16
_SECONDS_TO_WAIT_FOR_A_SHARD = 0.05


def encode_once(
    texts: Sequence[Text], encode: Callable[[list[Text]], np.ndarray], folder: Path
) -> np.ndarray:
    """Return ``encode(texts)``, calling it for those that ``folder`` does not hold."""
    keys = [hashlib.sha256(json.dumps(text).encode()).digest() for text in texts]
    shards: dict[int, dict[bytes, Text]] = defaultdict(dict)
    for key, text in zip(keys, texts, strict=True):
        shards[key[0] % _N_SHARDS][key] = text

    vectors: dict[bytes, bytes] = {}
    queue = deque(shards)
    while queue:
        shard = queue.popleft()
        try:
            vectors |= _fill(folder / f"{shard}.sqlite", shards[shard], encode)
        except _ShardBusy:
            queue.append(shard)
    return np.stack([np.frombuffer(vectors[key], "<f4") for key in keys])


class _ShardBusy(Exception):
    pass


def _fill(
    path: Path, texts: dict[bytes, Text], encode: Callable[[list[Text]], np.ndarray]
) -> dict[bytes, bytes]:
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
        connection.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, data)")
        query = "SELECT key, data FROM vectors WHERE key = ?"
        found = dict(row for key in texts for row in connection.execute(query, [key]))
        if missing := [key for key in texts if key not in found]:
            encoded = encode([texts[key] for key in missing]).astype("<f4")
            new = {key: x.tobytes() for key, x in zip(missing, encoded, strict=True)}
            connection.executemany("INSERT INTO vectors VALUES (?, ?)", new.items())
            found |= new
        connection.execute("COMMIT")
    return found
