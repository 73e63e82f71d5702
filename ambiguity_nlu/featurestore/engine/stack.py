"""Read chosen layers of one stack of blocks, and run no further than the deepest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ambiguity_nlu.errors import ModelError

KEYS_AND_VALUES = {"c_attn", "k_proj", "v_proj", "qkv_proj", "query_key_value", "kv_a_proj_with_mqa", "kv_b_proj"}


class _Deepest(Exception):
    """All that is wanted has been read."""


@dataclass(frozen=True)
class StateForm:
    """How a model lays out a layer's states."""

    streams_first: bool
    """Some models carry several streams for each token, Gemma 3n on an axis before the batch's."""
    block: int
    """Models that attend by blocks fill up the last one."""

    @classmethod
    def of(cls, config: Any, states: Sequence[Any]) -> "StateForm":
        """From the `hidden_states` of a single input."""
        streams_first = any(isinstance(state, Tensor) and state.ndim == 4 and len(state) > 1 for state in states)
        return cls(streams_first, getattr(config, "block_size", None) or 1)

    def by_token(self, state: Any, ids: Tensor) -> Tensor:
        """[inputs, tokens, width], with a token's streams side by side. Any other shape is refused."""
        if isinstance(state, tuple):  # PEGASUS-X adds the states of its global tokens.
            state = state[0]
        if state.ndim == 4:
            state = (state.permute(1, 2, 0, 3) if self.streams_first else state).flatten(2)
        if state.ndim != 3 or len(state) != len(ids) or not 0 <= state.shape[1] - ids.shape[1] < self.block:
            raise ModelError(
                f"This model has no state for each token: for {ids.shape[1]} tokens a layer has the shape "
                f"{list(state.shape[1:])}. Use a model whose layers keep the length of the text."
            )
        by_token: Tensor = state[:, : ids.shape[1]]
        return by_token


@dataclass(frozen=True)
class Stack:
    entry: Any
    """What is called: `module` itself, or the whole model if `module` is its decoder."""
    module: Any
    form: StateForm
    widths: list[int]
    blocks: Sequence[nn.Module]
    """Block i's input is layer i. Empty if the model has no such list; it then runs to its end."""
    output_class: type

    @classmethod
    def inspect(cls, entry: Any, module: Any, config: Any, inputs: dict[str, Any]) -> "Stack":
        """Find the blocks by running `inputs` once and comparing what enters them with `hidden_states`."""
        candidates = [child for child in module.modules() if isinstance(child, nn.ModuleList)]
        entered: dict[nn.Module, Tensor] = {}

        def note(block: nn.Module, state: Any) -> None:
            if isinstance(state, Tensor):
                entered.setdefault(block, state.clone())

        with ExitStack() as hooks:
            for block in (block for blocks in candidates for block in blocks if block is not None):
                hooks.enter_context(_on_entry(block, partial(note, block)))
            output = _output_of(entry, module, inputs | {"output_hidden_states": True})
        *earlier, final = states = output.hidden_states

        def is_state(found: Any, state: Any) -> bool:
            both = isinstance(found, Tensor) and isinstance(state, Tensor)
            return both and torch.equal(found, state.to(found.device))

        matching = (
            list(blocks)
            for blocks in candidates
            if len(blocks) == len(earlier)
            and is_state(getattr(output, "last_hidden_state", None), final)
            and all(is_state(entered.get(block), state) for block, state in zip(blocks, earlier, strict=True))
        )
        form = StateForm.of(config, states)
        widths = [form.by_token(state, _ids(inputs)).shape[-1] for state in states]
        return cls(entry, module, form, widths, next(matching, []), type(output))

    def read(
        self, inputs: dict[str, Any], layers: Sequence[int], pool: Callable[[Tensor], Tensor], to_end: bool = False
    ) -> tuple[list[Tensor], Any]:
        """`pool` of each layer's states, taken as they appear so that only one layer is ever held whole.

        With `to_end` the stack runs to its end whatever the layers are, and its output comes second.
        """
        pooled: dict[int, Tensor] = {}
        room: dict[int, Tensor] = {}

        def keep(layer: int, state: Tensor) -> None:
            state = self.form.by_token(state, _ids(inputs))
            if state.shape[-1] != self.widths[layer]:
                raise ModelError(f"The width of this model's layer {layer} depends on its input, so it cannot be used.")
            rows = pool(state)
            if not room:
                # Made one by one, each would split a freed activation's memory, and the next would need new pages.
                room.update({each: rows.new_empty(*rows.shape[:-1], self.widths[each]) for each in layers})
            alike = (rows.dtype, rows.device) == (room[layer].dtype, room[layer].device)
            pooled[layer] = room[layer].copy_(rows) if alike else rows
            if self.blocks and not to_end and layer == max(layers) < len(self.blocks):
                raise _Deepest

        if self.blocks:
            with ExitStack() as hooks:
                for layer in set(layers) - {len(self.blocks)}:
                    hooks.enter_context(_on_entry(self.blocks[layer], partial(keep, layer)))
                output = _output_of(self.entry, self.module, inputs)
            if len(self.blocks) in layers:
                keep(len(self.blocks), output.last_hidden_state)
        else:
            output = _output_of(self.entry, self.module, inputs | {"output_hidden_states": bool(layers)})
            for layer in layers:
                keep(layer, output.hidden_states[layer])
        return [pooled[layer] for layer in layers], output

    def final_states(self, inputs: dict[str, Any]) -> Tensor:
        return self.form.by_token(_output_of(self.entry, self.module, inputs).last_hidden_state, _ids(inputs))

    @contextmanager
    def last_block_on(self, places: Tensor, deepest: int) -> Iterator[None]:
        """No later block reads the deepest one, so only its keys and values are needed for tokens not at `places`."""
        with ExitStack() as hooks:
            for name, module in self.blocks[deepest - 1].named_modules() if self.blocks and deepest else ():
                linear = hasattr(module, "in_features") or type(module).__name__ == "Conv1D"
                # A numbered layer is an expert's, which gets only some of the rows.
                parts = name.split(".")
                if linear and parts[-1] not in KEYS_AND_VALUES and not any(map(str.isdigit, parts)):
                    hooks.enter_context(_only_rows(module, places))
            yield


@contextmanager
def replaced(module: nn.Module, method: str, function: Callable[..., Any]) -> Iterator[None]:
    """A module that is spread over devices has a `forward` of its own already, which it gets back."""
    own = vars(module).get(method)
    setattr(module, method, function)
    try:
        yield
    finally:
        if own is None:
            delattr(module, method)
        else:
            setattr(module, method, own)


def _ids(inputs: dict[str, Any]) -> Tensor:
    ids: Tensor = inputs["decoder_input_ids" if "decoder_input_ids" in inputs else "input_ids"]
    return ids


def _output_of(entry: Any, module: Any, inputs: dict[str, Any]) -> Any:
    """Run `entry` as far as the end of its part `module`. None if a hook stops it sooner."""
    outputs = [None]

    def stop(_: nn.Module, args: Any, output: Any) -> None:
        outputs.append(output)
        raise _Deepest

    with module.register_forward_hook(stop), suppress(_Deepest):
        entry(**inputs)
    return outputs[-1]


def _on_entry(block: nn.Module, receive: Callable[[Any], None]) -> Any:
    def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        receive(args[0] if args else kwargs.get("hidden_states"))

    return block.register_forward_pre_hook(hook, with_kwargs=True)


@contextmanager
def _only_rows(linear: nn.Module, places: Tensor) -> Iterator[None]:
    """The layer computes the rows at `places`, and gives zeros for the rest."""
    shape: list[int] = []

    def select(_: nn.Module, args: tuple[Tensor]) -> Tensor:
        shape[:] = args[0].shape[:-1]
        return args[0].index_select(-2, places.to(args[0].device))

    def spread(_: nn.Module, args: tuple[Tensor], output: Tensor) -> Tensor:
        return output.new_zeros(*shape, output.shape[-1]).index_copy_(-2, places.to(output.device), output)

    with linear.register_forward_pre_hook(select), linear.register_forward_hook(spread):
        yield
