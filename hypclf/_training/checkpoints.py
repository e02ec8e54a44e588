"""The state of a fit on disk, from which the same fit goes on after a crash."""

import copy
import re
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from sklearn.utils import check_random_state
from skorch.callbacks import Callback, LRScheduler
from skorch.history import History

from hypclf._nn.encoder import Encoder
from hypclf._replace import clear_litter, clear_lock, locked, replacing
from hypclf._saving.encoder_fields import fingerprint

from .net import Net, plain_history
from .plan import Plan

# Within a long epoch, the most work that a crash can cost.
SECONDS_BETWEEN_SAVES = 600
_LOCK_NAME = re.compile(r"[0-9a-f]{32}\.lock")
# A fit resumes from its checkpoint even if these have changed.
_INCIDENTAL = {"checkpoint_dir", "memory", "skorch_callbacks", "verbose", "warm_start"}
# These count by what was read from them. Reading a networkx graph, say, changes it.
_READ = {
    "classes",
    "hierarchy",
    "label_descriptions",
    "label_groups",
    "label_names",
}


def checkpoint_stem(estimator: Any, contents: Any) -> Path | None:
    """Return a path in ``checkpoint_dir`` that only the same fit would be given.

    ``contents`` is all that was read from the fit's arguments and parameters.
    """
    if estimator.checkpoint_dir is None:
        return None
    folder = Path(estimator.checkpoint_dir).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    parameters = estimator.get_params(deep=False)
    decisive = {key: parameters[key] for key in parameters.keys() - _INCIDENTAL - _READ}
    # A lambda cannot be hashed, and its address differs between runs.
    decisive["scoring"] = re.sub(r" at 0x\w+", "", repr(estimator.scoring))
    return folder / joblib.hash([type(estimator).__name__, decisive, contents])


def random_numbers(random_state: Any, stem: Path | None) -> np.random.RandomState:
    """Return a generator of the fit's own; on resuming, the same one.

    A user's generator is copied, so that a fit that fails does not advance it.
    """
    if random_state is not None:
        return copy.deepcopy(check_random_state(random_state))
    if stem is None:
        return np.random.RandomState()
    seed = int(stem.name[:8], 16)  # The name is a hash, and a seed has 32 bits.
    return np.random.RandomState(seed)


def checkpoint_path(stem: Path, encoder: Encoder | None, plan: Plan) -> Path:
    """Complete the path, since the encoder's name and "auto" can change meaning."""
    start = encoder and fingerprint(encoder)
    name = joblib.hash([stem.name, start, plan.device.type, str(plan.dtype)])
    return stem.with_name(f"{name}.checkpoint")


class Resume(Callback):
    """Go on from ``path`` if it exists; save to it after epochs and within long ones.

    The ``state_`` of each of the ``stateful`` callbacks is saved with the net's.
    """

    def __init__(self, path: Path, stateful: list[Any]) -> None:
        self.path = path
        self.stateful = stateful

    def on_train_begin(self, net: Net, **kwargs: Any) -> None:
        self.saved_at_ = time.monotonic()
        if not self.path.exists():
            return
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch checks no checksum.
                if (member := archive.testzip()) is not None:
                    raise zipfile.BadZipFile(f"{member} does not match its checksum.")
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # What damage raises depends on where it lies.
            raise ValueError(
                f"The checkpoint {self.path} is damaged. Delete it to start afresh."
            ) from error
        _restore(net, state["net"])
        for callback, own in zip(self.stateful, state["callbacks"], strict=True):
            callback.state_ = own

    def on_batch_end(self, net: Net, training: bool, **kwargs: Any) -> None:
        # The last step of an epoch waits for its validation.
        within_epoch = training and net.step_ % net.plan.steps_per_epoch > 0
        if within_epoch and time.monotonic() - self.saved_at_ >= SECONDS_BETWEEN_SAVES:
            self._save(net)

    def on_epoch_end(self, net: Net, **kwargs: Any) -> None:
        if net.step_ < net.plan.n_steps:
            self._save(net)

    def _save(self, net: Net) -> None:
        state = {"net": _state_of(net), "callbacks": [c.state_ for c in self.stateful]}
        try:
            with replacing(self.path) as draft, draft.open("wb") as file:
                torch.save(state, file)
        except (OSError, RuntimeError) as error:
            # torch follows a failed write with an error of its own, which says less.
            first = error.__context__
            is_masked = isinstance(error, RuntimeError) and isinstance(first, OSError)
            raise OSError(
                f"Cannot write a checkpoint in {self.path.parent}: "
                f"{first if is_masked else error}. Mend that and fit again, to resume "
                "from the last one."
            ) from error
        self.saved_at_ = time.monotonic()


def _state_of(net: Net) -> dict[str, Any]:
    """Return all that the remaining steps depend on."""
    net.read_losses()
    history = plain_history(net.history)
    for row, original in zip(history, net.history, strict=True):
        row["batches"] = plain_history(original["batches"])
    device_generator = None
    if net.device.type != "cpu":
        device_generator = torch.get_device_module(net.device).get_rng_state(net.device)
    return {
        "step": net.stepper_.state_dict(),
        "stopped": net.stopped_,
        "history": history,
        # A scheduler's plain numbers are its progress. The rest are its settings.
        "schedulers": plain_history([vars(s) for s in _schedulers(net)]),
        "cpu_generator": torch.get_rng_state(),
        "generator": device_generator,
    }


def _restore(net: Net, state: dict[str, Any]) -> None:
    net.stepper_.load_state_dict(state["step"])
    net.stopped_, net.history = state["stopped"], History(state["history"])
    rates = [group["lr"] for group in net.optimizer_.param_groups]
    for scheduler, progress in zip(_schedulers(net), state["schedulers"], strict=False):
        vars(scheduler).update(progress, _last_lr=rates)
    torch.set_rng_state(state["cpu_generator"])
    if state["generator"] is not None:
        torch.get_device_module(net.device).set_rng_state(
            state["generator"], net.device
        )


def _schedulers(net: Net) -> list[Any]:
    return [callback.lr_scheduler_ for callback in net.find(LRScheduler)]


@contextmanager
def reserved(path: Path) -> Iterator[None]:
    """Keep a checkpoint's file for one fit, and remove it if that fit succeeds."""
    clear_litter(path.parent)
    _clear_locks(path.parent)
    # Only an identical fit has the same path, and it waits here.
    with locked(path.with_suffix(".lock")):
        yield
        path.unlink(missing_ok=True)


def _clear_locks(folder: Path) -> None:
    """Remove the lock files of fits that are no longer running."""
    for lock_file in list(folder.glob("*.lock")):
        with suppress(OSError):
            is_ours = _LOCK_NAME.fullmatch(lock_file.name)
            if is_ours and lock_file.stat().st_size == 0:
                clear_lock(lock_file)
