"""Transformers' models, read from the Hub or a folder, or rebuilt from plain data."""

import inspect
import math
import os
import posixpath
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
from tokenizers import normalizers
from torch.overrides import TorchFunctionMode
from transformers.utils import logging

from .hub import NoAnswerError, current_revision, files_only, find_file
from .recipe import NotFollowedError, Recipe, read_recipe

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Settings that transformers loops over: each such part has weights of its own.
_COUNT_OF_PARTS = re.compile(r"(n|num)_(\w+_)?(layers?|groups|labels)|inner_group_num")
# The encoder-decoder models whose encoder transformers can build alone.
_T5_FAMILY = ("t5", "mt5", "umt5")
_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json")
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


def load_pretrained(name: str, pooling: str = "auto") -> tuple[Any, Any, Recipe]:
    """Return the model, tokenizer and recipe of ``name``. No code of theirs is run."""
    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would alter a Hub's name)
    try:
        with _BUILD_LOCK, quietly(), files_only():
            revision = current_revision(name)
            find = partial(find_file, name, revision)
            recipe = read_recipe(find, pooling)
            options: dict[str, Any] = {
                "revision": revision,
                "subfolder": recipe.subfolder,
                "trust_remote_code": False,
            }
            config = transformers.AutoConfig.from_pretrained(name, **options)
            # A config.json can name kernels to download in these.
            config._attn_implementation = config._experts_implementation = None
            _check_layout(config)
            # If the Hub failed to send these, transformers would go on without them.
            for file in _TOKENIZER_FILES:
                find(posixpath.join(recipe.subfolder, file))
            options["config"] = config
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
            model, report = _auto_class(config).from_pretrained(
                name,
                dtype=torch.float32,
                output_loading_info=True,
                use_kernels=False,  # On a GPU, it would fetch binaries and run them.
                **options,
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
    return _without_spare_parts(model), tokenizer, recipe


def _check_layout(config: transformers.PreTrainedConfig) -> None:
    if config.model_type in _T5_FAMILY:
        return
    # An encoder that was saved without its decoder no longer says that it had one.
    saved_as = (config.architectures or [""])[0]
    if config.is_encoder_decoder or saved_as.endswith("EncoderModel"):
        raise NotFollowedError(
            f"It is an encoder-decoder model of type {config.model_type!r}, or the "
            "encoder of one. Of those, hypclf runs only T5, mT5 and UMT5."
        )
    if not hasattr(config, "hidden_size"):
        raise NotFollowedError(
            f"It is a {config.model_type!r} model, which is not one stack of layers "
            "for text. Choose a text encoder."
        )


def _auto_class(config: transformers.PreTrainedConfig) -> Any:
    if config.model_type in _T5_FAMILY:
        return transformers.AutoModelForTextEncoding
    return transformers.AutoModel


def tokenizer_definition(tokenizer: Any, lower_case: bool) -> str:
    """Return one of transformers' tokenizers as the tokenizers library's JSON."""
    backend = tokenizer.backend_tokenizer
    if lower_case:
        steps = [normalizers.Lowercase(), backend.normalizer]
        backend.normalizer = normalizers.Sequence([s for s in steps if s is not None])
    if tokenizer.pad_token is not None:  # hypclf needs none, but `export_encoder` does.
        backend.enable_padding(
            pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token
        )
    return backend.to_str()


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
        model = _auto_class(config).from_config(
            config, dtype=torch.float32, trust_remote_code=False
        )
    return _without_spare_parts(model)


def _without_spare_parts(model: Any) -> Any:
    if "add_pooling_layer" in inspect.signature(type(model)).parameters:
        model.pooler = None
    if model.config.model_type in _T5_FAMILY:
        # Two layers share its table of tokens. As one layer, it is trained once.
        model.set_input_embeddings(model.get_input_embeddings())
    return model


def _explain(name: str, error: BaseException) -> str:
    if isinstance(error, NotFollowedError):
        return str(error)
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
        lacking = error.file if isinstance(error, NoAnswerError) else "some files"
        return (
            f"It is not a folder, the model cache lacks {lacking}, and the Hugging "
            "Face Hub is offline or did not answer. Check the network and try again, "
            f"or pass a local folder. To work offline, first run `hf download {name}`."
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
