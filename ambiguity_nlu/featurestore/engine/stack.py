"""Read chosen layers of one stack of blocks, and run no further than the deepest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

KEYS_AND_VALUES = {"c_attn", "k_proj", "v_proj", "qkv_proj", "query_key_value"}
LINEARS = {"Linear", "Conv1D", "PackedLinear"}


class _Deepest(Exception):
    """Every wanted layer has been read."""


@dataclass(frozen=True)
class Stack:
    module: Any
    widths: list[int]
    blocks: Sequence[nn.Module]
    """Block i's input is layer i. Empty if the model has no such list; it then runs to its end."""

    @classmethod
    def inspect(cls, module: Any, inputs: dict[str, Any]) -> "Stack":
        """Find the blocks by running `inputs` once and comparing what enters them with `hidden_states`."""
        candidates = [child for child in module.modules() if isinstance(child, nn.ModuleList)]
        entered: dict[nn.Module, Any] = {}
        with ExitStack() as hooks:
            for block in (block for blocks in candidates for block in blocks if block is not None):
                hooks.enter_context(_on_entry(block, lambda state, block=block: entered.setdefault(block, state)))
            output = module(**inputs, output_hidden_states=True)
        *earlier, final = states = output.hidden_states

        def is_state(found: Any, state: Tensor) -> bool:
            return isinstance(found, Tensor) and found.device == state.device and torch.equal(found, state)

        matching = (
            list(blocks)
            for blocks in candidates
            if len(blocks) == len(earlier)
            and is_state(getattr(output, "last_hidden_state", None), final)
            and all(is_state(entered.get(block), state) for block, state in zip(blocks, earlier, strict=True))
        )
        return cls(module, [state.shape[-1] for state in states], next(matching, []))

    def read(self, inputs: dict[str, Any], layers: Sequence[int], pool: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """`pool` of each layer's states, taken as they appear so that only one layer is ever held whole."""
        if not self.blocks:
            states = self.module(**inputs, output_hidden_states=True).hidden_states
            return [pool(states[layer]) for layer in layers]
        pooled: dict[int, Tensor] = {}

        def keep(state: Tensor, layer: int) -> None:
            pooled[layer] = pool(state)
            if layer == max(layers):
                raise _Deepest

        with ExitStack() as hooks, suppress(_Deepest):
            for layer in set(layers) - {len(self.blocks)}:
                hooks.enter_context(_on_entry(self.blocks[layer], lambda state, layer=layer: keep(state, layer)))
            keep(self.module(**inputs).last_hidden_state, len(self.blocks))
        return [pooled[layer] for layer in layers]

    @contextmanager
    def last_block_on(self, places: Tensor, deepest: int) -> Iterator[None]:
        """No later block reads the deepest one, so only its keys and values are needed for tokens not at `places`."""
        with ExitStack() as hooks:
            for name, module in self.blocks[deepest - 1].named_modules() if self.blocks and deepest else ():
                if type(module).__name__ in LINEARS and name.rpartition(".")[2] not in KEYS_AND_VALUES:
                    hooks.enter_context(_only_rows(module, places))
            yield


def _on_entry(block: nn.Module, receive: Callable[..., Any]) -> Any:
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
