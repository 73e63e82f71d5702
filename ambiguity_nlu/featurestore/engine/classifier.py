"""A sequence classifier's pooled states and its head's log-probabilities, from one forward pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.engine.devices import as_input, input_device
from ambiguity_nlu.featurestore.engine.layouts import Layout, fastest, in_layouts, padded_inputs
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.packing import Tokens, padded
from ambiguity_nlu.featurestore.engine.pooling import Pool
from ambiguity_nlu.featurestore.engine.states import Batch, Reader, reader_of


def classify(
    loaded: Loaded, prompts: Sequence[Tokens], types: Sequence[Tokens] | None, layers: Sequence[int], pooling: str
) -> Iterator[Batch]:
    """As `Reader.read`, for a module with a classification head. `types` are the token types, if it takes any.

    Of an encoder-decoder, `last` is what its head reads: the decoder's state at the last EOS, having read the prompt.
    """
    reader = reader_of(loaded)
    # An encoder-decoder's head takes only batches in which every row has as many EOS tokens.
    groups = defaultdict(list)
    for number, prompt in enumerate(prompts):
        groups[list(prompt).count(loaded.module.config.eos_token_id) if reader.decoder else 1].append(number)
    if 0 in groups:
        raise BadInput(f"Prompt {groups[0][0] + 1} has no EOS token, which is where this classifier reads its answer.")

    def run(members: list[int], _: Layout, places: Sequence[int]) -> Batch:
        numbers = [members[place] for place in places]
        own_types = None if types is None else [types[number] for number in numbers]
        pooled, logits = _forward(reader, [prompts[number] for number in numbers], own_types, layers, pooling)
        return Batch(numbers, reader.stored(pooled), list(_logprobs(loaded.module.config, logits)))

    layout_for = partial(
        fastest, loaded.trial, "classes", check=partial(_classifies_rightly, reader), best=Layout.PADDED
    )
    for members in groups.values():
        items = [[prompts[number]] for number in members]
        yield from (batch for _, batch in in_layouts(items, layout_for, reader.budget, partial(run, members)))


def _forward(
    reader: Reader, prompts: Sequence[Tokens], types: Sequence[Tokens] | None, layers: Sequence[int], pooling: str
) -> tuple[list[Tensor], Tensor]:
    module = reader.module
    inputs = padded_inputs(module, prompts)
    if types is not None:
        inputs["token_type_ids"] = as_input(module, padded([np.array(own) for own in types])) * inputs["attention_mask"]
    if reader.trial.kind != "encoder":
        inputs["use_cache"] = False
    output, ids = module(**inputs, output_hidden_states=bool(layers)), inputs["input_ids"]
    lengths = list(map(len, prompts))
    if not reader.decoder:
        states = output.hidden_states
    elif pooling == "last":
        states = output.decoder_hidden_states
        lengths = [np.flatnonzero(np.equal(prompt, module.config.eos_token_id))[-1] + 1 for prompt in prompts]
    else:
        states = output.encoder_hidden_states
    paths = [row * ids.shape[1] + np.arange(length) for row, length in enumerate(lengths)]
    pool = Pool(paths, pooling, input_device(module))
    return [pool(reader.stack.form.by_token(states[layer], ids)) for layer in layers], output.logits


def _classifies_rightly(reader: Reader, _: Layout, inputs: list[list[int]]) -> bool:
    stack = reader.decoder or reader.stack
    closed = [[*tokens, reader.module.config.eos_token_id] for tokens in inputs] if reader.decoder else inputs
    run = partial(_forward, reader, types=None, layers=range(len(stack.widths)), pooling="last")
    states, logits = run(closed)
    alone = [run([tokens]) for tokens in closed]
    expected = [torch.cat(layer) for layer in zip(*(own for own, _ in alone), strict=True)]
    # A head has few outputs, which may all be near zero, so the states that it reads set the scale.
    found = torch.cat([states[-1], logits.to(states[-1])], 1)
    plain = torch.cat([expected[-1], torch.cat([own for _, own in alone]).to(expected[-1])], 1)
    return reader.trial.same_states([*states, found], [*expected, plain])


def _logprobs(config: Any, logits: Tensor) -> np.ndarray:
    """Classes that do not exclude each other each have a probability of their own, as has a single one."""
    logits = logits.cpu().double()
    if not logits.isfinite().all():
        raise ModelError("The model's logits are not finite. Run it with --dtype bfloat16 or float32.")
    independent = config.problem_type == "multi_label_classification" or logits.shape[1] == 1
    return (torch.nn.functional.logsigmoid(logits) if independent else logits.log_softmax(-1)).numpy()
