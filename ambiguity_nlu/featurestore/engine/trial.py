"""Try each shortcut on the loaded model, against plain transformers on a few short inputs that share a prefix."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine import architectures
from ambiguity_nlu.featurestore.engine.devices import as_input, input_device, running
from ambiguity_nlu.featurestore.engine.memory import too_large
from ambiguity_nlu.featurestore.engine.packing import Tokens
from ambiguity_nlu.featurestore.engine.stack import StateForm

SENTENCE = "The old man sat by a river and watched two boats go past, but nobody came for him."
"""Trained tokens in a likely order. On reserved ones a model may amplify its rounding errors, or ignore its input."""
SHARED = 4
"""How many first tokens the two inputs of equal length have in common."""
TAIL = 2
"""How many of an input's last tokens stand for its continuation."""
LEAST_TOLERANCE = 2e-5
ROUNDINGS = 4
"""One block may move a vector by this many units of the dtype's precision. Blocks add up as a random walk does."""


@dataclass(frozen=True)
class PlainRun:
    """What transformers gives for one input alone. An encoder-decoder's decoder reads its opening and the tail."""

    states: list[Tensor]
    """For each layer, [tokens, width]."""
    decoder_states: list[Tensor]
    logits: Tensor
    """Before each token of the tail, and after the last. Empty without a head."""


class Trial:
    """Each run and each verdict is made when first needed, and kept as long as the model is loaded."""

    def __init__(self, module: Any, tokenizer: Any, head: bool) -> None:
        self.module, self.head = module, head
        self.encodes = bool(module.config.is_encoder_decoder)
        self.reach = architectures.Reach.of(module.config)
        self.verdicts: dict[str, bool] = {}
        self._routes = architectures.has_experts(module.config)
        self._experts = _FirstExperts()
        self._runs: dict[tuple[int, ...], PlainRun] = {}
        tokens = _distinct_tokens(tokenizer, getattr(module.config.get_text_config(), "vocab_size", None))
        self._long, self._twin, self._short = tokens[:8], tokens[:SHARED] + tokens[8:12], tokens[:2] + tokens[12:15]

    def inputs(self, equal: bool = False) -> list[list[int]]:
        """Longest first. Only a decoder shares work between inputs, so any other model is spared one run."""
        if equal:
            return [self._long, self._twin]
        return [self._long, self._short] if self.encodes else [self._long, self._twin, self._short]

    @cached_property
    def kind(self) -> str:
        """No config field says so reliably. A decoder's states cannot depend on a later token."""
        if self.encodes:
            return "encoder-decoder"
        one, other = (self.plain(tokens).states for tokens in self.inputs(equal=True))
        causal = self.unmoved([states[:SHARED] for states in one], [states[:SHARED] for states in other])
        return "decoder" if causal else "encoder"

    @property
    def coarse(self) -> bool:
        """Whether rounding errors are large enough to hide a small fault, so that a trial needs sharper tests too."""
        return ROUNDINGS * self._precision > LEAST_TOLERANCE

    def plain(self, tokens: Tokens) -> PlainRun:
        if tuple(tokens) not in self._runs:
            with self._steady(), text_alone(self.module):
                self._runs[tuple(tokens)] = self._run(tokens)
        return self._runs[tuple(tokens)]

    def passes(self, shortcut: str, check: Callable[[], bool]) -> bool:
        """Whether `check` holds. It runs once for each name."""
        if shortcut not in self.verdicts:
            try:
                with self._steady():
                    self.verdicts[shortcut] = check()
            except torch.OutOfMemoryError:
                raise too_large() from None
            except Exception:  # A model that cannot take a shortcut fails in a way of its own.
                logging.getLogger(__name__).debug("The model cannot run with %s.", shortcut, exc_info=True)
                self.verdicts[shortcut] = False
        return self.verdicts[shortcut]

    def same_states(self, found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
        """Each is a layer's [vectors, width], from the first layer on."""
        pairs = enumerate(zip(found, expected, strict=True))
        return all(_error(ours, plain) <= self._tolerance(layer) for layer, (ours, plain) in pairs)

    def unmoved(self, one: Sequence[Tensor], other: Sequence[Tensor]) -> bool:
        """For two runs of the same shapes, which round alike in any precision."""
        # One token still changes how another is rounded if they share a scale, or are grouped by a changing expert.
        if hasattr(self.module.config, "quantization_config") or (self._routes and not self._experts.held):
            return self.same_states(one, other)
        return all(_error(left, right) <= LEAST_TOLERANCE for left, right in zip(one, other, strict=True))

    def same_logits(self, found: Tensor, expected: Tensor) -> bool:
        """Each is [places, vocabulary]. What is added to a whole row changes no probability, but costs precision."""
        # Some models rule out tokens with the lowest number that there is.
        ours, plain = (logits.float().cpu().clamp(min=-1e4) for logits in (found, expected))
        centred = plain - plain.mean(-1, keepdim=True)
        rounding = self._precision * float(plain.norm() / centred.norm().clamp(min=1e-30))
        depth = len((run := self.plain(self._long)).states) + len(run.decoder_states)
        return _error(ours - ours.mean(-1, keepdim=True), centred) <= self._tolerance(depth) + rounding

    @contextmanager
    def _steady(self) -> Iterator[None]:
        with running(), self._experts if self._routes else nullcontext():
            yield

    @property
    def _precision(self) -> float:
        shortened = input_device(self.module).type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"
        return max(torch.finfo(self.module.dtype).eps, shortened * torch.finfo(torch.float16).eps)

    def _tolerance(self, layer: int) -> float:
        return max(LEAST_TOLERANCE, ROUNDINGS * self._precision) * math.sqrt(max(layer, 1))

    def _run(self, tokens: Tokens) -> PlainRun:
        module, ids = self.module if self.head else self.module.base_model, as_input(self.module, [tokens])
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "output_hidden_states": True}

        def by_token(states: Sequence[Tensor], ids: Tensor) -> list[Tensor]:
            form = StateForm.of(module.config, states)
            return [form.by_token(state, ids)[0].cpu() for state in states]

        if self.encodes:
            read = as_input(self.module, [[*architectures.decoder_opening(self.module), *tokens[-TAIL:]]])
            output = module(**inputs, decoder_input_ids=read, use_cache=False)
            states = by_token(output.encoder_hidden_states, ids), by_token(output.decoder_hidden_states, read)
        else:
            output = module(**inputs)
            states = by_token(output.hidden_states, ids), []
        return PlainRun(*states, output.logits[0, -1 - TAIL :].cpu() if self.head else torch.empty(0))


class _FirstExperts(TorchFunctionMode):
    """Sends every token to the same experts. Else a rounding error may pick another, and fail a right shortcut."""

    held = False
    """Whether the model has picked experts in a way that this can steer."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if function not in (torch.topk, Tensor.topk) or result.indices.shape[:-1] != args[0].shape[:-1]:
            return result
        self.held = True
        first = torch.arange(result.indices.shape[-1], device=args[0].device).expand_as(result.indices).contiguous()
        return type(result)((args[0].gather(-1, first), first))


@contextmanager
def text_alone(module: Any) -> Iterator[None]:
    """Around a plain run on token ids, which fails only if the model needs more than those."""
    try:
        yield
    except ModelError:
        raise
    except torch.OutOfMemoryError:
        raise too_large() from None
    except Exception as error:  # Each architecture fails with a class of its own.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        name = type(module).__name__
        raise ModelError(f"{name} gives no hidden states for text alone, so it cannot be used: {cause}") from error


def _distinct_tokens(tokenizer: Any, vocabulary: int | None) -> list[int]:
    """The sentence's own, as far as the tokenizer knows its words."""
    own = [] if tokenizer is None else tokenizer(SENTENCE, verbose=False)["input_ids"]
    special = [] if tokenizer is None else tokenizer.all_special_ids
    later = [token for token in (*own[1:], *range(5, 200)) if token not in special]
    known = [token for token in dict.fromkeys(own[:1] + later) if vocabulary is None or token < vocabulary]
    return (known * 15)[:15]


def _error(found: Tensor, expected: Tensor) -> float:
    """The root mean square of the vectors' relative errors. An overflow is refused where it would be stored."""
    if found.shape != expected.shape:
        return math.inf
    ours, plain = (vectors.float().cpu().nan_to_num(0, 0, 0) for vectors in (found, expected))
    return float(((ours - plain).norm(dim=-1) / plain.norm(dim=-1).clamp(min=1e-30)).square().mean().sqrt())
