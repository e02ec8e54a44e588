"""The state of a fit on disk, from which the same fit goes on after a crash."""

import os
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from skorch.callbacks import Callback

from .callbacks import Validation
from .net import Net

# Within a long epoch, the most work that a crash can cost.
SECONDS_BETWEEN_SAVES = 600


class Checkpoint(Callback):
    """Resume from ``path`` if it exists; save to it after epochs and in long ones."""

    def __init__(self, path: Path, validation: Validation) -> None:
        self.path = path
        self.validation = validation

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.saved_at_ = time.monotonic()
        if not self.path.exists():
            return
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise ValueError(
                f"The checkpoint {self.path} is damaged. Delete it to start afresh."
            ) from error
        net.load_state_dict(state["net"])
        self.validation.load_state_dict(state["validation"])

    def on_batch_end(self, net: Net, training: bool, **kwargs: Any) -> None:
        # The last step of an epoch waits for its validation.
        within_epoch = training and net.step_ % net.steps_per_epoch_ > 0
        if within_epoch and time.monotonic() - self.saved_at_ >= SECONDS_BETWEEN_SAVES:
            self._save(net)

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        if net.step_ < net.n_steps_:
            self._save(net)

    def _save(self, net: Net) -> None:
        state = {"net": net.state_dict(), "validation": self.validation.state_dict()}
        partial = self.path.with_suffix(".partial")
        try:
            with partial.open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)
        except (OSError, RuntimeError) as error:  # torch wraps a failed write
            partial.unlink(missing_ok=True)
            raise OSError(
                f"Cannot write a checkpoint in {self.path.parent}; the disk may be "
                "full. Free some space and fit again, to resume from the last one."
            ) from error
        self.saved_at_ = time.monotonic()


@contextmanager
def reserved(path: Path) -> Iterator[None]:
    """Keep a checkpoint's file for one fit, and remove it if that fit succeeds."""
    # Only an identical fit has the same path, and it waits here.
    with FileLock(path.with_suffix(".lock")):
        yield
        path.unlink(missing_ok=True)
        path.with_suffix(".partial").unlink(missing_ok=True)
