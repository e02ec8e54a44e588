"""Transformers' models, read from the Hub or a folder, or rebuilt from plain data."""

import inspect
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import (
    GatedRepoError,
    HFValidationError,
    LocalEntryNotFoundError,
)
from torch.overrides import TorchFunctionMode
from transformers.utils import logging

from .recipe import Recipe, read_recipe

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Settings that transformers loops over: each such part has weights of its own.
_COUNT_OF_PARTS = re.compile(r"(n|num)_(\w+_)?(layers?|groups|labels)|inner_group_num")
# transformers patches torch and its own logging while it builds a model, and would not
# undo that if two threads overlapped.
_BUILD_LOCK = threading.RLock()


class NoRandomWeights(TorchFunctionMode):
    """Start layers at zero, in this thread alone, as their weights will be loaded.

    That saves time, and draws nothing from a generator that a fit may be using.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "").endswith(("uniform_", "normal_")):
            return (args[0] if args else kwargs["tensor"]).detach().zero_()
        return func(*args, **kwargs or {})


def load_pretrained(name: str) -> tuple[Any, Any, Recipe]:
    """Return the model, tokenizer and recipe of ``name``. No code of theirs is run."""
    try:
        with _BUILD_LOCK, quietly():
            recipe = read_recipe(partial(_find_file, name))
            options: dict[str, Any] = {"subfolder": recipe.subfolder}
            options["trust_remote_code"] = False
            config = transformers.AutoConfig.from_pretrained(name, **options)
            if config.is_encoder_decoder:
                raise ValueError("It is an encoder-decoder model; choose an encoder.")
            options["config"] = config
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
            model, report = transformers.AutoModel.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, **options
            )
    except MemoryError:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        reason = _explain(name, error)
        raise ValueError(f"Cannot load encoder={name!r}. {reason}") from error

    # transformers fills missing weights with random ones, and makes up a tokenizer.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(
            f"encoder={name!r} lacks {len(missing)} of its weights, such as "
            f"{missing[0]!r}. Its files are incomplete, or belong to another model."
        )
    if not tokenizer.is_fast:
        raise ValueError(
            f"encoder={name!r} has a tokenizer, {type(tokenizer).__name__}, that "
            "exists only in Python. hypclf needs one that the tokenizers library can "
            "run, so that a saved model holds it whole. Choose an encoder that has a "
            f"tokenizer.json, such as {MULTILINGUAL!r}."
        )
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(
            f"encoder={name!r} has no tokenizer.json, nor files that convert to one. "
            "Save its tokenizer beside the weights with tokenizer.save_pretrained."
        )
    n_rows = getattr(model.get_input_embeddings(), "num_embeddings", math.inf)
    if extra := sorted(t for t, i in tokenizer.get_vocab().items() if i >= n_rows):
        raise ValueError(
            f"encoder={name!r} has {len(extra)} token(s) with no row among its "
            f"{n_rows} embeddings, such as {extra[0]!r}. After adding tokens, call "
            "model.resize_token_embeddings(len(tokenizer)), and save the model again."
        )
    return _without_pooler(model), tokenizer, recipe


def _find_file(name: str, file: str) -> str | None:
    """Return an optional file's path. Loading the model will report any failure."""
    try:
        return transformers.utils.cached_file(name, file)
    except OSError:
        return None


def rebuild(settings: dict[str, Any], n_weights: int) -> Any:
    """Return a model of this configuration, whose weights are yet to be loaded."""
    # The file may be a stranger's, and these keys can name kernels to download.
    settings = {
        key: value
        for key, value in settings.items()
        if not key.startswith("_") and not key.endswith("_implementation")
    }
    for key, value in settings.items():
        if (
            _COUNT_OF_PARTS.fullmatch(key)
            and isinstance(value, int)
            and value > n_weights
        ):
            raise ValueError(f"The encoder's {key} does not match its weights.")
    with _BUILD_LOCK, quietly(), NoRandomWeights():
        config = transformers.AutoConfig.for_model(**settings)
        model = transformers.AutoModel.from_config(
            config, dtype=torch.float32, trust_remote_code=False
        )
    return _without_pooler(model)


def _without_pooler(model: Any) -> Any:
    if "add_pooling_layer" in inspect.signature(type(model)).parameters:
        model.pooler = None
    return model


def _explain(name: str, error: BaseException) -> str:
    if "trust_remote_code" in str(error):
        return (
            "It needs code from its repository, which hypclf never runs. If you trust "
            "that code, import it yourself and register its classes with "
            "AutoConfig.register and AutoModel.register."
        )
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    if any("tiktoken" in str(cause) for cause in causes):
        # transformers tries tiktoken last, and reports only that failure.
        return (
            "Its tokenizer's vocabulary file could not be read as a sentencepiece "
            f"model, so it is damaged, or sentencepiece and protobuf do not match. "
            f"transformers then tried tiktoken: {error}"
        )
    if Path(name).exists():
        return f"{type(error).__name__}: {error}"
    if any(isinstance(cause, GatedRepoError) for cause in causes):
        return (
            "It is a gated model. Accept its terms on its page on the Hugging Face "
            "Hub, and log in with `hf auth login` or HF_TOKEN."
        )
    if any(map(_is_refusal, causes)):
        return (
            "There is no such folder, and no such public model on the Hugging Face "
            "Hub. Check the spelling, or log in if the model is private."
        )
    if any(isinstance(cause, LocalEntryNotFoundError) for cause in causes):
        return (
            "It is neither a folder nor in the model cache, and the Hugging Face Hub "
            "cannot be reached. Check the network, or pass a local folder."
        )
    return f"{type(error).__name__}: {error}"


def _is_refusal(error: BaseException) -> bool:
    """Say whether the name was turned down, as opposed to never getting an answer."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status in (401, 403, 404) or isinstance(error, HFValidationError)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the loading bar, and the report on the unused language-model head."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
