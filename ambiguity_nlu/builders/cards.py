"""Dataset cards: one for each config, and the folder's own, whose front matter tells `datasets` where the files are."""

import re
from collections.abc import Iterable, Mapping, Sequence

import yaml

from ambiguity_nlu.builders.listing import licence_text
from ambiguity_nlu.builders.manifest import Built
from ambiguity_nlu.builders.own.account import counted
from ambiguity_nlu.catalog.configs import DEFAULT_CONFIG, DEFAULT_FOLDER
from ambiguity_nlu.catalog.corpora import CORPORA

_COLUMNS = {
    "ambiguity": "`label` is 0 for clear, 1 for ambiguous and null for undecided. `gold` is the task label, where "
    "there is one, and `votes` counts the annotators of each task label, where they are known. `source` is the "
    "corpus of the row. `prompt` is the row's fields under its `template`.",
    "productions": "`productions` lists what `producer` wrote in response to `context`.",
    "psychometric": "`judgements` lists each rating or reading of `utterance` after `context`, and `response` is the "
    "item's mean rating or mean reading time per word. `controls` has the words fixated in each reading.",
    "words": "Each row is a word, in `utterance`, at its `position` in its `passage`.",
    "prompts": "`prompt` is the text that a model reads.",
}


def licences(built: Built) -> list[str | None]:
    """The Hub's tag for each licence that binds a config, with None for a source that states none."""
    corpora = built["info"].get("corpora")
    return [CORPORA[name].licence_id for name in corpora] if corpora else [built["info"].get("licence")]


def _licence(built: Built) -> str:
    return _text(licence_text(built["info"].get("corpora", []), built["info"].get("licence")))


def folder_card(configs: Mapping[str, Built], repo: str = DEFAULT_FOLDER) -> str:
    front: dict[str, object] = {"pretty_name": "Ambiguity and variability in language"}
    if tags := sorted({tag for built in configs.values() for tag in licences(built) if tag}):
        front["license"] = tags
    front["tags"] = ["ambiguity", "human-label-variation"]
    front["configs"] = [
        {"config_name": name, "data_files": [{"split": split, "path": file} for split, file in built["files"].items()]}
        | ({"default": True} if name == DEFAULT_CONFIG else {})
        for name, built in configs.items()
    ]
    rows = [_overview(name, built) for name, built in configs.items()]
    corpora = dict.fromkeys(name for built in configs.values() for name in built["info"].get("corpora", ()))
    example = DEFAULT_CONFIG if DEFAULT_CONFIG in configs else next(iter(configs))
    return _page(
        f"---\n{yaml.safe_dump(front, sort_keys=False, allow_unicode=True)}---",
        "# Ambiguity and variability in language",
        "Built with ambiguity-nlu. Each config has a card of its own, with its rules, templates and audit.",
        f'```python\nfrom datasets import load_dataset\n\nload_dataset("{repo}", "{example}")\n```',
        _table(("Config", "Kind", "Rows", "Audit", "Licence", "Contents"), rows),
        *_credit(corpora),
    )


def config_card(name: str, built: Built) -> str:
    info = built["info"]
    sections = [
        f"# {_text(name)}",
        _text(info.get("description", "")),
        *(f"> {_text(note)}" for note in info.get("notes", ())),
        _table(("Split", "Rows"), [(split, f"{rows:,}") for split, rows in built["rows"].items()]),
        _COLUMNS["words" if built["kind"] == "psychometric" and info.get("fields") else built["kind"]],
        f"Licence: {_licence(built)}.",
    ]
    if counts := info.get("counts"):
        found = ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items())
        sections += [
            "## Labels",
            f"Items, before any is left out: {found}. Task labels: {_text(', '.join(info.get('task_labels', ())))}.",
        ]
        sections += [f"Question: {_text(info['question'])}"] if info.get("question") else []
        sections += [f"The labels are on an {info['scale']} scale, in that order."] if info.get("scale") else []
    if left_out := info.get("left_out"):
        sections += ["## Left out", _bullets(counted(count, reason) for reason, count in left_out.items())]
    for title, key in (("Options", "rules"), ("Sampling", "sampling")):
        if settings := info.get(key):
            rows = [(option, _text("default" if value is None else value)) for option, value in settings.items()]
            sections += [f"## {title}", _table(("Setting", "Value"), rows)]
    if built["templates"]:
        rows = [(_text(template), _text(text.replace("\n", "\\n"))) for template, text in built["templates"].items()]
        sections += ["## Templates", _table(("Name", "Text"), rows)]
    return _page(*sections, *_audit(built), *_credit(info.get("corpora", ())))


def _overview(name: str, built: Built) -> list[str]:
    size, description = f"{sum(built['rows'].values()):,}", _text(built["info"].get("description", ""))
    return [f"[{_text(name)}]({name}/README.md)", built["kind"], size, _verdict(built), _licence(built), description]


def _verdict(built: Built) -> str:
    audit = built["info"].get("audit")
    return "not run" if audit is None else "passed" if audit["passed"] else f"{len(audit['findings'])} findings"


def _audit(built: Built) -> list[str]:
    audit = built["info"].get("audit")
    if audit is None:
        return []
    rows = [
        (check, _text(subject), f"{count:,}", f"{value:.1%}" + (f" ± {100 * margin:.1f}" if margin else ""))
        for check, subject, count, value, margin, _ in audit["checks"]
    ]
    sections = ["## Audit", _bullets(audit["findings"]) or "No leak between splits, imbalance or shortcut was found."]
    if audit["shortcuts"]:
        sections.append("Shortcuts are fitted on train, and scored on test by balanced accuracy with a 95% margin.")
    sections.append(_table(("Check", "Subject", "Rows", "Share"), rows))
    if leaks := [line for lines in built["overlaps"].values() for line in lines]:
        sections += ["Training on another config and testing on this one would leak:", _bullets(leaks)]
    return sections


def _credit(corpora: Iterable[str]) -> list[str]:
    used = [CORPORA[name] for name in corpora]
    lines = [f"{each.title}. Licence: {each.licence}. {each.citation} {each.copy or ''}" for each in used]
    intro = "The texts and their annotations are the work of these sources. Cite those that you use."
    return ["## Sources and credit", intro, _bullets(lines)] if lines else []


def _text(value: object) -> str:
    """Text that stays text in Markdown, whoever wrote it."""
    return re.sub(r"([\\\[\]<>|*$~&]|(?<![^\W_])_)", r"\\\1", " ".join(str(value).split()))


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _page(*sections: str) -> str:
    return "\n\n".join(filter(None, sections)) + "\n"
