"""What holds for every command."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import click
import pytest

from ambiguity_nlu.cli import main

ROOT = Path(__file__).parents[2]


def commands(group=main, path=("ambi",)):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield " ".join((*path, name)), command
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


COMMANDS = dict(commands())


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_is_documented(ambi, name):
    text = ambi(*name.split()[1:], "--help").stdout
    assert name in text.partition("Example")[2]
    assert any(name in page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")))


def test_an_option_has_one_type_in_every_command():
    types = defaultdict(set)
    for command in COMMANDS.values():
        for option in command.params:
            if isinstance(option, click.Option):
                types[option.opts[0]].add(option.type.name)
    assert {name: found for name, found in types.items() if len(found) > 1} == {}


@pytest.mark.parametrize(("words", "expected"), [("ambi ex", "extract"), ("ambi extract x --pooling me", "mean")])
def test_shell_completion(words, expected):
    environment = {"_AMBI_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    done = subprocess.run([Path(sys.executable).with_name("ambi")], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [f"plain,{expected}"]


def test_the_engine_needs_none_of_the_stores_libraries():
    script = """
import sys
sys.modules.update(dict.fromkeys(["duckdb", "polars", "pyarrow", "click", "xxhash", "datasets", "sklearn"]))
import benchmarks.gpu"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


@pytest.mark.parametrize(
    "words", ["extract x --model a --model=b", "store compact --grace 1 --grace 2", "build --balance --no-balance"]
)
def test_an_option_that_cannot_repeat_is_refused_when_it_does(ambi, words):
    result = ambi(*words.split())
    assert result.exit_code
    assert "is given twice" in result.stderr
