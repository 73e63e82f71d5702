"""How each task is put to a generator, and where a production ends."""

from ambiguity_nlu.template import Template

TEMPLATES = {
    name: Template(name, text)
    for name, text in {
        "plain": "{context}",
        "translate": "Translate to {language}: {context}",
        "translate-line": "Text: {context}\n{language} translation:",
        "simplify": "Simplify: {context}",
        "simplify-line": "Sentence: {context}\nThe same in simpler words:",
        "reply": "Write the next turn of this dialogue.\n{context}",
        "turns": "{context}\n",
        "dialogpt": "{ended_turns}",
        "story": "Write a story for this prompt.\n{context}",
        "next-sentence": "Write the next sentence of this text.\n{context}",
        "next-word": "Write the next word of this text.\n{context}",
    }.items()
}
"""Besides the data's columns, a template may use `language` (the productions', by name) and `ended_turns`."""

NEXT_WORD = "next-word"
TASKS = {
    "translation": ("translate", "translate-line", "line"),
    "simplification": ("simplify", "simplify-line", "line"),
    "dialogue": ("reply", "turns", "line"),
    "story": ("story", "plain", "eos"),
    "text": ("next-sentence", "plain", "sentence"),
    NEXT_WORD: ("next-word", "plain", "word"),
}
"""A task's template for models that follow instructions, its template for those that continue text, and its stop."""
NO_TASK = ("plain", "plain", "eos")

END_OF_TURN = "<|endoftext|>"
"""DialoGPT's EOS token."""
LANGUAGES = {
    "cs": "Czech",
    "de": "German",
    "en": "English",
    "es": "Spanish",
    "fr": "French",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "nl": "Dutch",
    "pt": "Portuguese",
    "ru": "Russian",
    "zh": "Chinese",
}


def default_template(task: str | None, name: str, architecture: str, instructed: bool) -> Template:
    """`instructed` is true of an encoder-decoder, and of a decoder under its chat template."""
    if architecture == "marian":
        return TEMPLATES["plain"]
    if task == "dialogue" and "dialogpt" in name.lower() and not instructed:
        return TEMPLATES["dialogpt"]
    return TEMPLATES[TASKS.get(task or "", NO_TASK)[0 if instructed else 1]]


def default_stop(task: str | None, template: Template, instructed: bool) -> str:
    """A model that ends its own turn is not stopped at a line break."""
    stop = TASKS.get(task or "", NO_TASK)[2]
    return "eos" if stop == "line" and (instructed or "ended_turns" in template.fields) else stop


def derived_fields(context: str, language: str | None) -> dict[str, str]:
    fields = {"ended_turns": "".join(turn + END_OF_TURN for turn in context.split("\n") if turn)}
    return fields | ({"language": LANGUAGES[language]} if language in LANGUAGES else {})
