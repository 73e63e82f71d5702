"""The templates of the ambiguity tasks: three for training rows, and three others for validation and test rows."""

from collections.abc import Sequence

from ambiguity_nlu.template import Template

NLI_LABELS = ("entailment", "neutral", "contradiction")
TASK_LABELS = {"nli": NLI_LABELS, "sentiment": ("positive", "negative", "neutral"), "abduction": ("1", "2")}
TASK_FIELDS = {
    "nli": ("premise", "hypothesis"),
    "sentiment": ("text",),
    "abduction": ("beginning", "ending", "hypothesis_1", "hypothesis_2"),
}
TRAINING_TEMPLATES = 3
MOST_OPTIONS = 30
"""A prompt lists the task's labels only up to this many."""

_PAIR = "Premise: {premise}\nHypothesis: {hypothesis}"
_STORY = "Beginning: {beginning}\nEnding: {ending}\nHypothesis 1: {hypothesis_1}\nHypothesis 2: {hypothesis_2}"

# Each is the text above the options.
_QUESTIONS = {
    "nli": (
        f"Decide how the hypothesis relates to the premise.\n{_PAIR}",
        f"{_PAIR}\nGiven the premise, does the hypothesis follow?",
        f"Suppose that the premise is true. What does that tell us about the hypothesis?\n{_PAIR}",
        f"Label the logical relation between these two sentences.\n{_PAIR}",
        f"{_PAIR}\nDoes the premise support the hypothesis, rule it out, or neither?",
        f"Judging by the premise alone, must the hypothesis be true?\n{_PAIR}",
    ),
    "sentiment": (
        "Decide which sentiment this comment expresses.\nComment: {text}",
        "Comment: {text}\nHow does the writer feel?",
        "Read the message and name its overall tone.\nMessage: {text}",
        "Label the sentiment of the passage below.\nPassage: {text}",
        "Someone wrote: {text}\nWhich attitude does that show?",
        "Judging by its words alone, what feeling does this post convey?\nPost: {text}",
    ),
    "abduction": (
        f"Decide which hypothesis best links the beginning to the ending.\n{_STORY}",
        f"{_STORY}\nWhich hypothesis better explains the ending?",
        f"One event is missing from this story. Which is it?\n{_STORY}",
        f"Choose the likelier middle of the story.\n{_STORY}",
        f"{_STORY}\nWhat most plausibly happened in between?",
        f"Judging by the two observations alone, which hypothesis fits?\n{_STORY}",
    ),
}
_ANY_TASK = (
    "Decide which label fits.\n<fields>",
    "<fields>\nWhich label applies?",
    "Read the following and classify it.\n<fields>",
    "Label the example below.\n<fields>",
    "<fields>\nHow should this be classified?",
    "Judging by the text alone, which category is right?\n<fields>",
)
_ASKED = (
    "<question>\n<fields>",
    "<fields>\n<question>",
    "Read the following and answer the question.\n<fields>\nQuestion: <question>",
    "Question: <question>\n<fields>",
    "<fields>\nQuestion: <question>",
    "Judge by the text alone.\n<fields>\n<question>",
)


def task_templates(
    task: str, fields: Sequence[str] = (), labels: Sequence[str] = (), question: str | None = None
) -> list[Template]:
    """A known task's six templates. Any other, or one with its own question, gets six that are made for it."""
    shown = "\n".join(f"{field.replace('_', ' ').capitalize()}: {{{field}}}" for field in fields)
    questions = _QUESTIONS.get(task) or [text.replace("<fields>", shown) for text in _ANY_TASK]
    if question:
        questions = [text.replace("<fields>", shown).replace("<question>", _as_text(question)) for text in _ASKED]
    labels = labels or TASK_LABELS.get(task, ())
    options = _as_text(", ".join(labels))
    ending = f"\nOptions: {options}\nAnswer:" if 0 < len(labels) <= MOST_OPTIONS else "\nAnswer:"
    stem = "question" if question else task
    return [Template(f"{stem}-{number}", text + ending) for number, text in enumerate(questions, 1)]


def _as_text(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def named_templates(task: str | None) -> dict[str, Template]:
    """The catalog's templates for a task; none for a task that it does not know."""
    return {template.name: template for template in task_templates(task)} if task in _QUESTIONS else {}
