"""A prompt as one user turn of a chat template, ending where the model's answer begins."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.template import Chat

CHAT_DATE = datetime.date(2024, 7, 26)
"""What a chat template sees as today, so that a prompt is the same input on every day."""
# transformers passes a template no function of ours, so a macro hides its clock. Jinja drops the last line break.
_DATE_FILTERS = "".join(f" | replace('%{code}', '{CHAT_DATE:%{code}}')" for code in [*"aAbBdeFHjmMSyY", "-d", "-m"])
_FIXED_CLOCK = "{% macro strftime_now(form) %}{{ form" + _DATE_FILTERS + " }}{% endmacro %}\n"
_NO_THINKING = {"enable_thinking": False, "thinking": False}
_TO_THE_ANSWER = {
    "<think>": "\n\n</think>\n\n",
    "<think>\n": "\n</think>\n\n",
    "<|start|>assistant": "<|channel|>final<|message|>",
}
"""Some templates have no switch for thinking. These are their endings, and what leads from each to the answer."""
_TAKEN = {"messages", "add_generation_prompt", "chat_template", "tokenize"}


def wrapped(tokenizer: Any, texts: Sequence[str], chat: Chat) -> list[str]:
    if not tokenizer.chat_template:
        raise BadInput("This model has no chat template. Leave out --chat.")
    template = tokenizer.get_chat_template()
    thinks = any(chat.options.get(name) for name in _NO_THINKING)
    for name in chat.options:
        if name in _TAKEN or not (name in _NO_THINKING or re.search(rf"\b{re.escape(name)}\b", template)):
            raise BadInput(f"This model's chat template has no option {name!r}. Check its name in the model's card.")
    system = [] if chat.system is None else [{"role": "system", "content": chat.system}]
    try:
        turns = tokenizer.apply_chat_template(
            [[*system, {"role": "user", "content": text}] for text in texts],
            chat_template=_FIXED_CLOCK + template,
            add_generation_prompt=True,
            tokenize=False,
            **dict.fromkeys(_NO_THINKING, thinks) | dict(chat.options),
        )
    except (TemplateError, TypeError) as error:
        raise BadInput(f"This model's chat template refuses the conversation: {error}") from None
    if chat.system and chat.system.strip() not in turns[0] and "system" not in template:
        raise BadInput("This model's chat template drops a system prompt. Put its words in --template instead.")
    return list(turns) if thinks else list(map(_past_thinking, turns))


def _past_thinking(turn: str) -> str:
    return turn + next((rest for ending, rest in _TO_THE_ANSWER.items() if turn.endswith(ending)), "")
