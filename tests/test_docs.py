"""The docs' examples run, on tiny models under the real names. Commands run in the tutorials, and parse elsewhere."""

import os
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from ambiguity_nlu import FeatureStore, load_data
from ambiguity_nlu.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(?:<!-- (not run|needs sources) -->\n+)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def hub_models(tiny, tmp_path_factory):
    cache = tmp_path_factory.mktemp("snapshots")

    def download(name, **_):
        if "t5" in name:
            folder = tiny("t5", num_layers=2, num_decoder_layers=12)
        elif name.startswith("sentence-transformers/"):
            folder = tiny("bert")
        else:
            folder = tiny("gpt2", n_layer=12, n_positions=2048)
        return shutil.copytree(folder, cache / name / ("0" * 40), dirs_exist_ok=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.snapshot_download", download)
        patch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
        store = FeatureStore(tmp_path_factory.mktemp("store"))
        store.extract_data(load_data("sample"), "google/flan-t5-base")
        yield store


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, ambi, hub_models, store):
    tutorial = page.parent.name == "tutorials"
    if tutorial and not os.environ.get("AMBI_SOURCES"):
        pytest.skip("AMBI_SOURCES is not set")
    shutil.copytree(hub_models.path, store.path)
    namespace = {"__name__": "example"}
    for mark, language, code in BLOCK.findall(page.read_text()):
        if mark == "not run" or (mark == "needs sources" and not os.environ.get("AMBI_SOURCES")):
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sql":
            result = ambi("sql", "--", code)
            assert result.exit_code == 0, result.stderr
        elif language in ("bash", "console"):
            for words in ambi_commands(code, prompt=r"\$ " if language == "console" else r"\s*"):
                parse(main, words)
                # Later examples on the page load what it builds.
                builds = words[:2] == ["build", "sample"] or (words[0] == "build" and mark == "needs sources")
                if builds or tutorial:
                    result = ambi(*words)
                    assert result.exit_code == 0, result.stderr


def ambi_commands(code, prompt):
    command = r"(?:\.venv/bin/)?ambi ((?:[^\"\n\\]|\\.|\"[^\"]*\")*)"
    for line in re.findall(f"^{prompt}{command}", code, re.MULTILINE | re.DOTALL):
        line = re.sub(r"\$\{?\w+\}?", "1", line.replace("\\\n", " "))
        words = shlex.split(line, comments=True)
        yield words[: next((n for n, word in enumerate(words) if word in (">", "|", "&&")), None)]


def parse(command, words):
    """Options, their choices and the number of arguments are checked. Files need not exist."""
    if isinstance(command, click.Group) and not words[0].startswith("-"):
        return parse(command.get_command(None, words[0]), words[1:])
    context = click.Context(command)
    values, extra, _ = command.make_parser(context).parse_args(list(words))
    assert not extra, words
    for parameter in command.params:
        if isinstance(parameter.type, click.Choice) and isinstance(values.get(parameter.name), str | list):
            parameter.type_cast_value(context, values[parameter.name])
    return None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
