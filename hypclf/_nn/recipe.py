"""What a sentence-transformers folder says about how its encoder is to be used."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# Each pooling that hypclf has, by its two names in sentence-transformers' files.
POOLINGS = {
    "mean": ("mean", "pooling_mode_mean_tokens"),
    "cls": ("cls", "pooling_mode_cls_token"),
    "max": ("max", "pooling_mode_max_tokens"),
    "last": ("lasttoken", "pooling_mode_lasttoken"),
}


@dataclass
class Recipe:
    """How to get a text's vector from a transformer. The defaults suit a plain one."""

    declared: bool = False
    subfolder: str = ""
    pooling: str = "mean"
    normalize: bool = False
    prompt: str = ""
    lower_case: bool = False
    max_length: int | None = None
    ignored: list[str] = field(default_factory=list)  # steps that hypclf lacks


def read_recipe(find: Callable[[str], str | None]) -> Recipe:
    """Read the recipe, given a function from a file's name to its path or None."""

    def read(*parts: str) -> Any:
        path = find("/".join(filter(None, parts)))
        return json.loads(Path(path).read_bytes()) if path else {}

    modules = read("modules.json")
    recipe = Recipe(declared=bool(modules))
    for module in modules:
        kind = module["type"].rpartition(".")[2]
        if kind == "Transformer":
            settings = read(module["path"], "sentence_bert_config.json")
            recipe.subfolder = module["path"]
            recipe.max_length = settings.get("max_seq_length")
            recipe.lower_case = bool(settings.get("do_lower_case"))
        elif kind == "Pooling":
            _read_pooling(read(module["path"], "config.json"), recipe)
        elif kind == "Normalize":
            recipe.normalize = True
        else:
            recipe.ignored.append(f"a {kind} layer")
    if modules:
        settings = read("config_sentence_transformers.json")
        prompts = settings.get("prompts") or {}
        recipe.prompt = prompts.get(settings.get("default_prompt_name")) or ""
        if settings.get("truncate_dim"):
            recipe.ignored.append("truncate_dim")
    if not recipe.prompt and "include_prompt=False" in recipe.ignored:
        recipe.ignored.remove("include_prompt=False")
    return recipe


def _read_pooling(settings: dict[str, Any], recipe: Recipe) -> None:
    flags = [k for k, on in settings.items() if k.startswith("pooling_mode_") and on]
    modes = settings.get("pooling_mode") or flags or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    known = [ours for ours, theirs in POOLINGS.items() if modes[0] in theirs]
    if known and len(modes) == 1:
        recipe.pooling = known[0]
    else:
        recipe.ignored.append(f"pooling by {' and '.join(modes)}")
    if not settings.get("include_prompt", True):
        recipe.ignored.append("include_prompt=False")
