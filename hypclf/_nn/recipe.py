"""What a sentence-transformers folder says about how its encoder is to be used.

Whatever changes the vectors is followed, or refused by name. A setting that is not
known here is taken to change them.
"""

import inspect
import json
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from .steps import ACTIVATIONS, STEPS, Finish, Normalize, Step, build_step

# Each pooling that hypclf has, by its two names in sentence-transformers' files.
POOLINGS = {
    "mean": ("mean", "pooling_mode_mean_tokens"),
    "cls": ("cls", "pooling_mode_cls_token"),
    "max": ("max", "pooling_mode_max_tokens"),
    "last": ("lasttoken", "pooling_mode_lasttoken"),
}
OLDER_PACKAGE = "sentence_transformers.models"

# The first of these files that exists has the transformer's settings.
_TRANSFORMER_FILES = [
    f"sentence_{family}_config.json"
    for family in (
        *("bert", "roberta", "distilbert", "camembert"),
        *("albert", "xlm-roberta", "xlnet"),
    )
]
# The transformer's settings that are read below, or that `encode` is not affected by.
_KNOWN_SETTINGS = {
    *("max_seq_length", "do_lower_case", "processing_kwargs"),
    *("transformer_task", "modality_config", "module_output_name"),
    *("backend", "unpad_inputs", "query_length", "document_length", "query_expansion"),
}
# The tokenizer's arguments that only shape a batch, and those that hypclf has one way.
_BATCH_ARGUMENTS = {"padding", "pad_to_multiple_of", "return_tensors"}
_USUAL_ARGUMENTS = [
    ("truncation", True),
    ("truncation", "longest_first"),
    ("add_special_tokens", True),
]
_TOKEN_STATES = {"method": "forward", "method_output_name": "last_hidden_state"}

Settings = dict[str, Any]


class NotFollowedError(ValueError):
    """An encoder was saved with something that hypclf cannot do."""


@dataclass
class Recipe:
    """How to get a text's vector from a transformer. The defaults suit a plain one."""

    declared: bool = False
    subfolder: str = ""
    prompt: str = ""
    lower_case: bool = False
    max_length: int | None = None
    pooling: str = "mean"
    finish: Finish = field(default_factory=Finish)


@dataclass(frozen=True)
class _Module:
    """One entry of modules.json, and its files."""

    type: str
    path: str
    find: Callable[[str], Path | None]

    @property
    def kind(self) -> str:
        """The name of its class: in full, unless it is sentence-transformers' own."""
        if self.type.startswith("sentence_transformers."):
            return self.type.rpartition(".")[2]
        return self.type

    def file(self, name: str) -> Path | None:
        return self.find(posixpath.join(self.path, name))

    def settings(self) -> Settings:
        if (path := self.file("config.json")) is None:
            raise FileNotFoundError(f"Its {self.kind} step has no config.json.")
        return _read_json(path)

    def weights(self) -> dict[str, Tensor]:
        if path := self.file("model.safetensors"):
            return safetensors.torch.load(path.read_bytes())
        if path := self.file("pytorch_model.bin"):
            return torch.load(path, map_location="cpu", weights_only=True)
        raise FileNotFoundError(f"Its {self.kind} step has no model.safetensors.")


def read_recipe(find: Callable[[str], Path | None], pooling: str = "auto") -> Recipe:
    """Read the recipe, given a function from a file's name to its path or None.

    Any ``pooling`` but ``"auto"`` replaces all that follows the transformer.
    """
    recipe = Recipe() if pooling == "auto" else Recipe(pooling=pooling)
    listed = _read_json(find("modules.json"))
    if not listed:
        return recipe
    first, *later = (_Module(entry["type"], entry["path"], find) for entry in listed)
    settings = _transformer_settings(first)
    overall = _read_json(find("config_sentence_transformers.json"))
    prompts = overall.get("prompts") or {}

    recipe.declared = True
    recipe.subfolder = first.path
    recipe.prompt = prompts.get(overall.get("default_prompt_name")) or ""
    recipe.lower_case = bool(settings.get("do_lower_case"))
    recipe.max_length = _read_processing(settings) or settings.get("max_seq_length")
    if pooling == "auto":
        _check_output(settings)
        if later:
            recipe.pooling = _read_pooling(later[0], recipe.prompt)
        recipe.finish = _read_finish(later[1:], overall.get("truncate_dim"))
    return recipe


def _read_json(path: Path | None) -> Any:
    return json.loads(path.read_bytes()) if path else {}


def _transformer_settings(module: _Module) -> Settings:
    if module.kind not in ("Transformer", "MLMTransformer"):
        what = f"a {module.kind} in place of one plain Transformer"
        raise _error(what, "Otherwise choose another encoder.")
    path = next(filter(None, map(module.file, _TRANSFORMER_FILES)), None)
    settings = _read_json(path)
    if "message" in settings.get("modality_config", {}):
        raise _input_error("a chat template")
    for key, value in settings.items():
        if value and key not in _KNOWN_SETTINGS:
            raise _input_error(f"{key}={value!r}")
    return settings


def _read_processing(settings: Settings) -> int | None:
    """Return the length that ``processing_kwargs`` cuts texts to, if it sets one."""
    processing = settings.get("processing_kwargs") or {}
    common, text = processing.get("common") or {}, processing.get("text") or {}
    for key, value in [*common.items(), *text.items()]:
        is_length = key == "max_length" and key not in common
        is_harmless = key in _BATCH_ARGUMENTS or (key, value) in _USUAL_ARGUMENTS
        if not (is_length or is_harmless):
            raise _input_error(f"{key}={value!r} in processing_kwargs")
    return text.get("max_length")


def _check_output(settings: Settings) -> None:
    """Refuse a transformer that hands on anything but its last layer's states."""
    task = settings.get("transformer_task", "feature-extraction")
    if task != "feature-extraction":
        raise _step_error(f"transformer_task={task!r}")
    text = settings.get("modality_config", {}).get("text", _TOKEN_STATES)
    for key, usual in _TOKEN_STATES.items():
        if text[key] != usual:
            raise _step_error(f"{key}={text[key]!r}")


def _read_pooling(module: _Module, prompt: str) -> str:
    if module.kind != "Pooling":
        raise _step_error(f"a {module.kind} step straight after the transformer")
    settings = module.settings()
    if prompt and not settings.get("include_prompt", True):
        raise _step_error("include_prompt=False")
    flags = [k for k, on in settings.items() if k.startswith("pooling_mode_") and on]
    modes = settings.get("pooling_mode") or flags or "mean"
    if isinstance(modes, str):
        modes = [modes]
    for ours, theirs in POOLINGS.items():
        if len(modes) == 1 and modes[0] in theirs:
            return ours
    raise _step_error(f"pooling by {' and '.join(modes)}")


def _read_finish(modules: list[_Module], truncate_dim: int | None) -> Finish:
    # Dropout changes no vector outside training, and the head has its own.
    steps = [_read_step(module) for module in modules if module.kind != "Dropout"]
    if steps and isinstance(steps[-1], Normalize):
        return Finish(steps[:-1], True, truncate_dim)
    return Finish(steps, False, truncate_dim)


def _read_step(module: _Module) -> Step:
    if module.kind not in STEPS:
        raise _step_error(f"a {module.kind} step")
    if module.type == f"{OLDER_PACKAGE}.Normalize":
        return Normalize()  # It never had a file, so a cache need not know of one.
    if module.kind == "Normalize":
        _own_settings(module.kind, _read_json(module.file("config.json")))
        return Normalize()
    settings = _own_settings(module.kind, module.settings())
    return build_step(module.kind, settings, module.weights())


def _own_settings(kind: str, settings: Settings) -> Settings:
    """Return the settings that build a step, and refuse any other that matters."""
    parameters = inspect.signature(STEPS[kind]).parameters
    for key, value in settings.items():
        if key in ("module_input_name", "module_output_name"):
            is_followed = value in ("sentence_embedding", None)
        elif key == "activation_function":
            is_followed = value in ACTIVATIONS
        else:
            is_followed = key in parameters
        if not is_followed:
            raise _step_error(f"a {kind} step that has {key}={value!r}")
    return {key: value for key, value in settings.items() if key in parameters}


def _input_error(what: str) -> NotFollowedError:
    """Refuse what comes before the transformer's output."""
    remedy = (
        "To use its transformer without that, save the model and its tokenizer to a "
        "new folder with save_pretrained."
    )
    return _error(what, remedy)


def _step_error(what: str) -> NotFollowedError:
    """Refuse what comes after the transformer."""
    remedy = 'To replace all that follows its transformer, set pooling, such as "mean".'
    return _error(what, remedy)


def _error(what: str, remedy: str) -> NotFollowedError:
    return NotFollowedError(
        f"It was saved with {what}, which hypclf does not follow. To use its vectors, "
        'pass those of SentenceTransformer.encode as X, with encoder="precomputed". '
        f"{remedy}"
    )
