import json
import subprocess
import sys

import duckdb
import polars as pl
import pytest

from ambiguity_nlu import FeatureStore, Template, load_data
from ambiguity_nlu.featurestore.storage import views
from tests.featurestore import synthetic

AWKWARD = ["{braces} %s 100%", 'it\'s "quoted"; DROP TABLE x; --', "=1+1", "[red]ü\x1b[2J"]


def labelled(tmp_path, name, texts, labels):
    pl.DataFrame({"prompt": texts, "label": labels, "note": "mine"}).write_parquet(tmp_path / f"{name}.parquet")
    return tmp_path / f"{name}.parquet"


def test_features_count_each_row_once(ambi, store, tiny, tmp_path):
    files = [labelled(tmp_path, "one", list("abc"), [0, 1, 1]), labelled(tmp_path, "two", list("bcdd"), [0, 0, 1, 1])]
    for model in (tiny("gpt2"), tiny("t5")):
        for file in files * 2:
            assert ambi("extract", file, "--model", model).exit_code == 0
    counts = store.sql("SELECT config, count(vector) FROM features GROUP BY config, model, layer")
    assert sorted(counts.rows()) == [("one", 3)] * 8 + [("two", 4)] * 8
    assert store.sql("SELECT count(*) FROM prompts WHERE prompt_hash = sha256(prompt)").item() == 4


def test_a_rebuild_changes_the_latest_snapshot_and_keeps_the_old(store, tiny, tmp_path):
    for labels in ([0, 1], [1, 1], [0, 1]):
        store.extract_data(data := load_data(labelled(tmp_path, "mine", ["a", "b"], labels)), tiny("gpt2"))
        assert store.sql("SELECT label FROM examples ORDER BY prompt")["label"].to_list() == labels
        assert store.dataset("mine").rows.equals(data.rows)
    assert len(store.sql("FROM snapshots")) == 2


def test_a_users_own_columns_of_any_type_are_kept(store, tiny):
    columns = {"prompt": ["a"], "label": ["yes"], "source": [[1]], "config": ["x"], "image": [{"bytes": b"\xff"}]}
    store.extract_data(data := load_data(pl.DataFrame(columns), prompted=True), tiny("gpt2"))
    other = json.loads(store.sql("SELECT other FROM examples").item())
    assert (other["label"], other["source"], other["config"]) == ("yes", [1], "x")
    assert store.dataset(data.name).rows["image"].to_list() == columns["image"]


def test_an_edited_template_misses_and_its_old_rows_stay(store, tiny):
    before, after = (load_data("sample", templates=[Template("mine", text)]) for text in ("{premise}?", "{premise}!"))
    store.extract_data(load_data("sample"), tiny("gpt2"), [1])
    assert store.extract_data(before, tiny("gpt2"), [1]) == store.extract_data(after, tiny("gpt2"), [1])
    shown = store.sql("SELECT right(prompt, 1), count(*) FROM features WHERE template = 'mine' GROUP BY ALL").rows()
    assert shown == [("!", len(after.rows))]
    assert len(store.sql("FROM features")) == 2 * len(after.rows)
    assert store.dataset("sample").rows.equals(load_data("sample").rows)
    assert store.extract_data(before, tiny("gpt2"), [1]).computed == 0


def test_sql_reads_only_the_vectors_it_needs(store, monkeypatch):
    synthetic.put(store, synthetic.register(store), [f"p{number}" for number in range(50)])
    read, vectors = [], views._vectors
    monkeypatch.setattr(views, "_vectors", lambda folder, a, b, c: read.append(len(a)) or vectors(folder, a, b, c))
    assert store.sql("SELECT count(*) FROM activations").item() == 200
    assert not read
    store.sql("SELECT vector FROM activations WHERE layer = 2 AND prompt LIKE 'p1%'")
    assert sum(read) == 11


def test_unpooled_states_are_a_row_for_each_token(store, tiny):
    (states,) = store.activations(["abc"], tiny("gpt2"), [1], pooling="none")
    rows = store.sql("SELECT token, vector FROM activations ORDER BY token")
    assert (rows["token"].to_list(), rows["vector"].to_list()) == ([0, 1, 2], states[:, 0].tolist())


def test_awkward_text_and_paths_stay_text(ambi, tiny, tmp_path):
    store = FeatureStore(tmp_path / "it's [a] store*" / "layer=1")
    store.extract(AWKWARD, tiny("gpt2"), [0])
    query = ["sql", "SELECT prompt FROM prompts ORDER BY 1", "--store", store.path]
    assert [row["prompt"] for row in json.loads(ambi(*query, "--format", "json").stdout)] == sorted(AWKWARD)
    assert "\n'=1+1\n" in ambi(*query, "--format", "csv").stdout
    assert "[red]ü\\x1b[2J" in ambi(*query).stdout


def test_a_connection_takes_the_users_own_tables(store):
    synthetic.put(store, synthetic.register(store), ["a", "b"])
    connection = store.connect()
    connection.execute("CREATE TABLE mine AS SELECT 'b' AS prompt, 7 AS score")
    found = connection.sql("SELECT score, vector FROM activations JOIN mine USING (prompt) WHERE layer = 1").fetchall()
    assert found == [(7, synthetic.vectors(["b"], 1)[0].tolist())]
    assert (
        store.sql("SELECT count(*) FROM prompts JOIN f USING (prompt)", f=pl.DataFrame({"prompt": ["a"]})).item() == 1
    )


def test_output_is_parquet_for_stock_readers(ambi, store):
    synthetic.put(store, synthetic.register(store), ["a", "b"])
    query = "SELECT prompt, vector FROM activations WHERE layer = 3 ORDER BY 1;"
    assert ambi("sql", query, "--output", "o.parquet").exit_code == 0
    assert ambi("sql", "SELECT error('no') FROM activations", "--output", "o.parquet").exit_code == 1
    assert pl.read_parquet("o.parquet")["vector"].to_list() == synthetic.vectors(["a", "b"], 3).tolist()
    assert duckdb.sql("SELECT count(*) FROM 'o.parquet'").fetchall() == [(2,)]


def test_every_view_opens_on_an_empty_store(ambi, store):
    names = {row["name"] for row in json.loads(ambi("sql", "SHOW TABLES", "--format", "json").stdout)}
    assert names >= {
        "activations",
        "examples",
        "features",
        "prompts",
        "models",
        "templates",
        "generations",
        "surprisal",
    }
    assert all(store.sql(f"FROM {name}").is_empty() for name in names - {"catalog"})
    assert not store.path.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", "SELECT nope FROM features"], "nope"),
        (["sql", "FROM featurs"], "features"),
        (["sql", " "], "empty"),
        (["extract", "sample", "--layers", "9"], "no layer 9"),
        (["extract", "sample", "--layers", "2-x"], "4,8-12"),
        (["extract", "sample", "--template", "nope"], "nope"),
        (["extract", "sample", "--template", "{nope}"], "nope"),
        (["extract", "sample", "--device", "abacus"], "abacus"),
        (["extract", "sample", "--shard", "5/2"], "5/2"),
        (["extract", "smaple"], "sample"),
    ],
)
def test_bad_input_gives_one_message(ambi, store, tiny, arguments, message):
    result = ambi(*arguments, *["--model", tiny("gpt2")] * (arguments[0] == "extract"))
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert store.sql("FROM features").is_empty()


def test_help_catalog_and_sql_import_no_torch(store):
    synthetic.put(store, synthetic.register(store), ["a"])
    script = """
import sys
from ambiguity_nlu.cli import main
main(["--help"], standalone_mode=False)
assert not {"duckdb", "polars", "numpy", "rich"} & set(sys.modules)
main(["sql", "SELECT vector FROM activations, catalog LIMIT 1"], standalone_mode=False)
main(["catalog", "list"], standalone_mode=False)
assert not {"torch", "transformers"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
