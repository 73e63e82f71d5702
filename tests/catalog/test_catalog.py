import json
import re
import subprocess
import sys

import duckdb
import pytest

from ambiguity_nlu.api.build import build
from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.builders.cards import config_card
from ambiguity_nlu.builders.catalog_views import attach
from ambiguity_nlu.catalog.configs import CONFIGS
from ambiguity_nlu.catalog.corpora import CORPORA
from ambiguity_nlu.catalog.templates import TASK_FIELDS, named_templates
from ambiguity_nlu.errors import BadInput


def test_every_file_has_a_checksum_and_every_corpus_a_use():
    files = [file for corpus in CORPORA.values() for file in corpus.files.values()]
    assert all(re.fullmatch("[0-9a-f]{64}", file.sha256) and file.urls[0].startswith("https://") for file in files)
    assert {name for config in CONFIGS.values() for name in config.corpora} == set(CORPORA)


@pytest.mark.parametrize("task", TASK_FIELDS)
def test_a_task_has_six_templates_that_show_every_field(task):
    templates = named_templates(task).values()
    assert len({template.text for template in templates}) == 6
    assert all(template.fields == TASK_FIELDS[task] for template in templates)


def test_list_and_show_say_what_is_built(ambi):
    ambi("build", "sample")
    listed = {row["config"]: row for row in json.loads(ambi("catalog", "list", "--format", "json").stdout)}
    assert list(listed) == list(CONFIGS)
    assert [name for name in listed if listed[name]["built"]] == ["sample"]
    assert "model-labelled" in ambi("catalog", "show", "sample").stdout
    shown = ambi("catalog", "show", "asset", "--format", "csv").stdout
    assert all(part in shown for part in ("CC BY-NC 4.0", "Alva-Manchego", "Simplify: {context}", "ambi build asset"))
    assert "sentiment-6" in ambi("catalog", "templates").stdout
    assert "Did you mean 'snli'" in ambi("catalog", "show", "snl").stderr


def test_sql_reaches_the_catalog_and_built_configs(tmp_path):
    folder = tmp_path / "it's [odd] a=b"
    build(["sample"], folder, name="my-sample")
    connection = duckdb.connect()
    attach(connection, folder)
    assert connection.sql("SELECT config, rows FROM catalog WHERE built").fetchall() == [("my-sample", 300)]
    query = 'SELECT count(*), sum(label), count(DISTINCT split) FROM datasets."my-sample"'
    assert connection.sql(query).fetchall() == [(300, 150, 3)]


def test_the_catalog_imports_nothing_heavy():
    heavy = "{'polars', 'torch', 'datasets', 'numpy'}"
    modules = "ambiguity_nlu.builders.catalog_views, ambiguity_nlu.cli.dataset_commands"
    code = f"import sys, {modules}; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return load_data("sample", folder=tmp_path_factory.mktemp("none"))


def test_templates_by_name_file_text_or_all(sample, tmp_path):
    (tmp_path / "mine.txt").write_bytes(b"{Premise} {{so}}\r\n{hypothesis}?\r\n\r\n")
    data = load_data(sample, templates=["all", tmp_path / "mine.txt", "{premise}\\n%s", "nli-1"])
    assert dict(data.rows["template"].value_counts().rows()) == dict.fromkeys(data.templates, 300)
    assert len(data.templates) == 8
    row = data.rows.filter(template="mine").row(0, named=True)
    assert row["prompt"] == f"{row['premise']} {{so}}\n{row['hypothesis']}?"
    assert data.rows["prompt"][-1].endswith("\n%s")
    assert data.base is sample


def test_chat_is_part_of_the_template(sample):
    data = load_data(sample, chat=True)
    assert data.rows["prompt_hash"].equals(sample.rows["prompt_hash"])
    assert set(data.rows["template"]) == {f"{name}+chat" for name in sample.templates}
    assert all(template.chat for template in data.templates.values())


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("nli-9", "Give one of nli-1"),
        ("{text}", "needs a column 'text'"),
        ("{premise", "Double"),
        ("{{a}}", "no field"),
    ],
)
def test_a_wrong_template_is_refused(sample, template, message):
    with pytest.raises(BadInput, match=message):
        load_data(sample, templates=[template])


def test_a_third_partys_copy_is_said_and_the_makers_come_first(ambi):
    assert "third party's" in ambi("catalog", "show", "chaosnli-snli", "--format", "csv").stdout
    built = {"kind": "ambiguity", "rows": {}, "templates": {}, "info": {"corpora": ["chaosnli", "park-kim"]}}
    assert all(part in config_card("x", built) for part in ("third party's", "COLING, Industry Track"))
    assert all("google-research" in file.urls[0] for file in CORPORA["goemotions"].files.values())
