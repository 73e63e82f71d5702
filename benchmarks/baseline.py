"""The tuned baseline: the base model with no head or cache, on length-sorted batches. It needs only transformers."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer


@torch.inference_mode()
def last_states(model: Any, ids: Sequence[Sequence[int]], layers: Sequence[int], batch_size: int = 16) -> torch.Tensor:
    """[prompts, layers, width] at each prompt's last token, or at the decoder's first step."""
    order, parts = sorted(range(len(ids)), key=lambda number: len(ids[number])), []
    for start in range(0, len(order), batch_size):
        rows = [torch.tensor(ids[number]) for number in order[start : start + batch_size]]
        lengths = torch.tensor([len(row) for row in rows], device=model.device)
        batch = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(model.device)
        mask = (torch.arange(batch.shape[1], device=model.device) < lengths[:, None]).long()
        inputs = {"input_ids": batch, "attention_mask": mask, "use_cache": False, "output_hidden_states": True}
        if model.config.is_encoder_decoder:
            first = torch.full_like(batch[:, :1], model.config.decoder_start_token_id)
            states, last = model(**inputs, decoder_input_ids=first).decoder_hidden_states, 0
        else:
            states, last = model(**inputs).hidden_states, lengths - 1
        parts.append(torch.stack([states[layer][torch.arange(len(rows)), last] for layer in layers], dim=1).cpu())
    return torch.cat(parts)[torch.tensor(order).argsort()]


def token_ids(tokenizer: Any, prompts: list[str], chat: bool = False) -> list[list[int]]:
    if not chat:
        return tokenizer(prompts).input_ids
    turns = [[{"role": "user", "content": prompt}] for prompt in prompts]
    return tokenizer.apply_chat_template(turns, add_generation_prompt=True).input_ids


def main(job_file: str) -> None:
    """Do a job as a researcher's script would, in a process of its own, and save the states."""
    job = json.loads(Path(job_file).read_text())
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    model = AutoModel.from_pretrained(job["model"], dtype=getattr(torch, job["dtype"])).eval()
    states = last_states(model, token_ids(tokenizer, job["prompts"], job["chat"]), job["layers"])
    save_file({"states": states}, job["output"])


if __name__ == "__main__":
    main(sys.argv[1])
