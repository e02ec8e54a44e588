"""A transformer that turns each text into one vector."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from .devices import to_device
from .layers import ActiveRows, use_quick_layers
from .mpnet import packed_mpnet
from .packing import (
    TokenBatch,
    has_flash_attention,
    packed_attention,
    split_into_blocks,
)
from .pretrained import load_pretrained, tokenizer_definition
from .shallow import first_layers, freeze_positions, token_table
from .steps import Finish
from .tokens import Tokenizer

# The models whose tokens meet in attention alone, and which take explicit positions.
# Each is tested against its own padded forward pass.
PACKED_MODELS = frozenset(
    {
        "BertModel",
        "DistilBertModel",
        "ElectraModel",
        "ModernBertModel",
        "MPNetModel",
        "RobertaModel",
        "XLMRobertaModel",
    }
)
# max_length="auto" for a plain transformer, and for one that states no limit at all.
_USUAL_MAX_LENGTH, _LONGEST_TEXT = 256, 2**20
_CPU_TOKEN_MULTIPLE = 16
_TRIAL_TEXT = "a b " * 8
_PACKED_ATTENTION = "hypclf_packed"
# The padded cells that cost about as much as running one more block.
_PADDING_IN_CPU_MODEL, _PADDING_IN_CPU_ATTENTION, _PADDING_ON_GPU = 64, 256, 4096


class Encoder(nn.Module):
    """A pretrained model with its tokenizer, its pooling, and the steps after that.

    Models in ``PACKED_MODELS`` run on all the texts of a batch laid end to end, so
    their linear layers see no padding. Any other runs as usual, on padded blocks.

    Attributes
    ----------
    pooled_width, width : int
        The length of a text's vector after pooling, and after every step.
    is_plain : bool
        Whether it is a language model that was never trained to compare sentences, as
        far as its files tell.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Tokenizer,
        pooling: str,
        takes_types: bool,
        finish: Finish,
        is_plain: bool = False,
    ) -> None:
        super().__init__()
        self.is_plain = is_plain
        self.model = model
        self.tokenizer = tokenizer
        self.pooling = pooling
        self.takes_types = takes_types
        self.finish = finish
        self._runs_in = {torch.float32: True}
        self.pad_id = getattr(model.config, "pad_token_id", None) or 0
        self.first_position = _first_position(model)
        self.packed = _can_pack(model)
        self.takes_our_attention = self.packed and type(model).__name__ != "MPNetModel"
        if self.takes_our_attention:
            AttentionInterface.register(_PACKED_ATTENTION, packed_attention)
            model.set_attn_implementation(_PACKED_ATTENTION)
        use_quick_layers(model, dropout_only=not self.packed)
        self.eval()
        self.pooled_width, self.width = self._measure_widths()

    @classmethod
    def from_pretrained(cls, name: str, *, pooling: str, max_length: int | str) -> Self:
        """Load the encoder. What is left on ``"auto"`` is as its makers saved it."""
        model, source, recipe = load_pretrained(name, pooling)
        own_limit = source.model_max_length
        if max_length == "auto":
            max_length = own_limit if recipe.declared else _USUAL_MAX_LENGTH
            if recipe.max_length:
                max_length = own_limit = recipe.max_length
        limits = [int(max_length), own_limit, _LONGEST_TEXT]
        if (n_positions := getattr(model.config, "max_position_embeddings", 0)) > 0:
            limits.append(n_positions - _first_position(model))
        tokenizer = Tokenizer(
            tokenizer_definition(source, recipe.lower_case),
            min(limits),
            recipe.prompt,
            source.truncation_side,
            source.split_special_tokens,
        )
        takes_types = "token_type_ids" in source.model_input_names and (
            getattr(model.config, "type_vocab_size", 0) > 1
        )
        is_plain = not recipe.declared
        return cls(
            model, tokenizer, recipe.pooling, takes_types, recipe.finish, is_plain
        )

    def _measure_widths(self) -> tuple[int, int]:
        pooled_width = self.model.config.hidden_size
        with torch.no_grad():
            if not self.packed:  # Some models, such as OPT, end in a projection.
                batch = self.tokenizer([_TRIAL_TEXT]).pack()
                pooled_width = self._padded(batch).shape[1]
            pooled = torch.zeros(1, pooled_width, dtype=torch.float32)
            return pooled_width, self.finish(pooled).shape[1]

    @property
    def config(self) -> dict[str, Any]:
        """The model's configuration in JSON values, without the path it came from."""
        config = json.loads(self.model.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)
        return config

    @property
    def normalize(self) -> bool:
        """Whether the vectors are scaled to a length of 1, before any truncation."""
        return self.finish.normalize

    @property
    def depth(self) -> int:
        """The number of the model's layers."""
        return self.model.config.num_hidden_layers

    def lowest_layers(self, n_layers: int) -> Self:
        """Return a copy on the CPU that has only the embeddings and these layers."""
        if n_layers > self.depth:
            raise ValueError(
                f"n_layers={n_layers}, but the encoder has only {self.depth}. Pass "
                "None to keep them all."
            )
        if n_layers == 0:
            # With no attention, only the mean of the tokens says something of them all.
            model = token_table(self.model, self.tokenizer.max_length)
            finish = Finish(normalize=self.normalize)
            return type(self)(model, self.tokenizer, "mean", self.takes_types, finish)
        model = first_layers(self.model, self.config, n_layers)
        finish = copy.deepcopy(self.finish).cpu().requires_grad_()
        return type(self)(
            model, self.tokenizer, self.pooling, self.takes_types, finish, self.is_plain
        )

    def trainable_copy(self) -> Self:
        """Return a copy whose weights all train, but for a token table's positions."""
        encoder = copy.deepcopy(self).requires_grad_()
        if self.depth == 0:
            freeze_positions(encoder.model)
        return encoder

    def train_only_top(self, n_layers: int) -> None:
        """Freeze the embeddings, and every layer below the top ``n_layers``.

        The steps after pooling are trained whenever any layer is.
        """
        depth = self.depth
        stacks = (m for m in self.model.modules() if isinstance(m, nn.ModuleList))
        layers = next((list(stack) for stack in stacks if len(stack) == depth), [])
        if n_layers > len(layers):
            raise ValueError(
                f"n_trainable_layers={n_layers}, but the encoder has {len(layers)} "
                "separate layers. Pass None to train the whole encoder."
            )
        self.requires_grad_(False)
        for layer in layers[len(layers) - n_layers :]:
            layer.requires_grad_(True)
        self.finish.requires_grad_(n_layers > 0)

    @contextmanager
    def training_on(self, tokens: Tensor) -> Iterator[None]:
        """Train the embeddings of these tokens alone, until the block ends."""
        name = _own_token_table(self.model)
        table = self.model.get_submodule(name) if name else None
        if table is None or not table.weight.requires_grad:
            yield
            return
        weight = table.weight.detach()
        active = ActiveRows(weight, tokens.to(weight.device).long().unique())
        self.model.set_submodule(name, active)
        try:
            yield
        finally:
            active.write_back()
            self.model.set_submodule(name, table)

    def uses_flash_attention(self, device: torch.device, dtype: torch.dtype) -> bool:
        """Say whether the forward pass depends on the batch's shapes alone."""
        config = self.model.config
        return self.takes_our_attention and has_flash_attention(
            device, dtype, config.hidden_size // config.num_attention_heads
        )

    def token_multiple(self, device: torch.device, dtype: torch.dtype) -> int:
        """Say what to round a batch's number of tokens up to.

        In 16 bits, a CPU compiles and keeps a kernel for each shape of a product.
        """
        is_compiled = self.packed and device.type == "cpu" and dtype != torch.float32
        return _CPU_TOKEN_MULTIPLE if is_compiled else 1

    def forward(self, batch: TokenBatch, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return (n_texts, width) in float32, with the products done in ``dtype``."""
        if not (self.packed or self._can_run_in(dtype, batch.ids.device)):
            dtype = torch.float32
        vectors = self._pool(self._states(batch, dtype).float(), batch)[: batch.n_texts]
        return self.finish(vectors)

    def _pool(self, states: Tensor, batch: TokenBatch) -> Tensor:
        """Go from (n_tokens, width) to a row for each text, filler included."""
        if self.pooling == "cls":
            return states.index_select(0, batch.offsets[:-1])
        if self.pooling == "last":
            return states.index_select(0, batch.offsets[1:] - 1)
        empty = states.new_zeros(len(batch.lengths), states.shape[1])
        if self.pooling == "max":
            owners = batch.owners[:, None].expand_as(states)
            return empty.scatter_reduce(0, owners, states, "amax", include_self=False)
        return empty.index_add(0, batch.owners, states) / batch.offsets.diff()[:, None]

    def _states(self, batch: TokenBatch, dtype: torch.dtype) -> Tensor:
        with torch.autocast(
            batch.ids.device.type,
            dtype,
            enabled=dtype != torch.float32,
            cache_enabled=False,
        ):
            return self._packed(batch, dtype) if self.packed else self._padded(batch)

    def _can_run_in(self, dtype: torch.dtype, device: torch.device) -> bool:
        """Try a text once. Some models, such as DeBERTa v1, overflow in 16 bits."""
        if dtype not in self._runs_in:
            batch = to_device(self.tokenizer(["a b", "a"]).pack(), device)
            try:
                with torch.no_grad(), torch.random.fork_rng([]):
                    self._runs_in[dtype] = bool(
                        self._states(batch, dtype).isfinite().all()
                    )
            except RuntimeError:
                self._runs_in[dtype] = False
        return self._runs_in[dtype]

    def _packed(self, batch: TokenBatch, dtype: torch.dtype) -> Tensor:
        blocks = None
        if not self.uses_flash_attention(batch.ids.device, dtype):
            padding = _PADDING_IN_CPU_ATTENTION if batch.ids.is_cpu else _PADDING_ON_GPU
            blocks = split_into_blocks(batch, padding) if self.depth else []
            if not self.takes_our_attention:
                return packed_mpnet(self.model, batch, blocks)
        output = self.model(
            **self._inputs(batch.ids[None], batch.types[None]),
            position_ids=batch.positions[None] + self.first_position,
            packed_batch=batch,
            packed_blocks=blocks,
        )
        return output.last_hidden_state.squeeze(0)

    def _padded(self, batch: TokenBatch) -> Tensor:
        padding = _PADDING_IN_CPU_MODEL if batch.ids.is_cpu else _PADDING_ON_GPU
        states = []
        for tokens, mask, cells, _ in split_into_blocks(batch, padding):
            ids = batch.ids[tokens].where(mask, self.pad_id)
            output = self.model(
                **self._inputs(ids, batch.types[tokens]), attention_mask=mask.long()
            )
            states.append(output.last_hidden_state.flatten(0, 1).index_select(0, cells))
        return torch.cat(states)

    def _inputs(self, ids: Tensor, types: Tensor) -> dict[str, Any]:
        segments = {"token_type_ids": types} if self.takes_types else {}
        return {"input_ids": ids, "return_dict": True, **segments}


def _can_pack(model: Any) -> bool:
    return (
        type(model).__name__ in PACKED_MODELS
        and type(model).__module__.startswith("transformers.")
        and not getattr(model.config, "is_decoder", False)
    )


def _own_token_table(model: Any) -> str | None:
    """Name the table of token embeddings, if it is plain and no other layer has it."""
    try:
        table = model.get_input_embeddings()
    except NotImplementedError:
        return None
    if type(table) is not nn.Embedding:
        return None
    named = model.named_parameters(remove_duplicate=False)
    names = [name.removesuffix(".weight") for name, x in named if x is table.weight]
    return names[0] if len(names) == 1 else None


def _first_position(model: Any) -> int:
    """Return 0, or for RoBERTa and its kin the position after the padding id."""
    return getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1
