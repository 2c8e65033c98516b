"""An encoder's features are slow to compute, so a run keeps them aside for the same command to go on from."""

import hashlib
import logging
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from loglin.errors import InputError
from loglin.features.encoder import Encoder
from loglin.io.checkpoint import CheckpointTimer
from loglin.kaldi.matrix import compress_matrix, parse_matrix
from loglin.kaldi.source import Source
from loglin.runtime.arrays import Floats

DIRECTORY = ".encoding"
MINUTES = 0.25
log = logging.getLogger(__name__)


@contextmanager
def resumable(encoder: Encoder, output: Path) -> Iterator[Callable[[Floats], Floats]]:
    """The encoder, for any thread, with a memory in `output` of what it has computed. Hold the lock of that.

    Features are found by the checksum of the encoder and the samples, so nothing outdated is ever used.
    """
    path, lock, timer = output / DIRECTORY / "features.db", threading.Lock(), CheckpointTimer(MINUTES)
    identity = str(encoder.description.identity).encode()

    def encode(samples: Floats) -> Floats:
        key = hashlib.sha256(identity + samples.tobytes()).digest()
        with lock:
            row = database.execute("SELECT matrix FROM features WHERE key = ?", [key]).fetchone()
        stored = row[0] if row else compress_matrix(encoder(samples))
        with lock:
            if not row and len(stored) < database.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) // 2:
                database.execute("INSERT OR IGNORE INTO features VALUES (?, ?)", [key, stored])
            if timer.due():
                with timer.writing():
                    database.commit()
        return parse_matrix(Source(path, data=stored))

    if path.exists():
        log.info("resuming with the features in %s", path.parent)
    path.parent.mkdir(exist_ok=True)
    try:
        # This variant of SQLite's file access takes no locks, which a shared filesystem may lack.
        uri = f"{path.absolute().as_uri()}?vfs=unix-none"
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, matrix BLOB)")
            try:
                yield encode
            finally:
                with lock:
                    database.commit()
    except sqlite3.Error as error:
        raise InputError(path, f"{error}. Remove {path.parent} to start afresh") from error


def forget(output: Path) -> None:
    shutil.rmtree(output / DIRECTORY, ignore_errors=True)
