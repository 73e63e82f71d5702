import json
import shutil
from dataclasses import replace

import pytest

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import DamagedStore
from ambiguity_nlu.featurestore import upkeep
from ambiguity_nlu.featurestore.storage import log
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from tests.featurestore import synthetic

OLD = Table("notes", {"name": "VARCHAR"}, key=("name",))
NEW = replace(
    OLD,
    columns={"name": "VARCHAR", "method": "INTEGER", "sizes": "DOUBLE[]"},
    key=("name", "method"),
    defaults={"method": "length(name)"},
)


def test_a_table_gains_columns_and_keeps_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "FOLD", 2)
    monkeypatch.setitem(TABLES, "notes", OLD)
    FeatureStore(tmp_path / "old").append(OLD, [{"name": "a"}])
    monkeypatch.setitem(TABLES, "notes", NEW)
    old, merged = FeatureStore(tmp_path / "old"), FeatureStore(tmp_path / "merged")
    upkeep.merge(merged, old.path)
    for store in (old, merged):
        assert store.sql("FROM notes").rows() == [("a", 1, None)]
        assert store.append(NEW, [{"name": "a", "method": method, "sizes": [0.5]} for method in (1, 2)]) == 1
        assert sorted(store.sql("FROM notes").rows()) == [("a", 1, None), ("a", 2, [0.5])]


def test_format_1_is_upgraded_by_a_write_and_by_nothing_else(store):
    model = synthetic.register(store)
    (marker := store.path / "store.json").write_text('{"format": 1}')
    shutil.rmtree(store.path / "heads")
    store = FeatureStore(store.path)
    assert upkeep.verify(store).is_empty()
    assert (len(store.sql("FROM models")), json.loads(marker.read_text())) == (1, {"format": 1})
    synthetic.put(store, model, ["a"])
    assert json.loads(marker.read_text()) == {"format": 2}
    shutil.rmtree(store.folder.tables / "models")
    assert upkeep.verify(store).select("fault", "file").rows() == [("missing", "tables/models/commit 1")]


@pytest.mark.parametrize(("content", "fault"), [(None, "missing"), ("", "altered"), ('{"format": 0}', "altered")])
def test_a_harmed_marker_is_found_and_repaired(ambi, store, content, fault):
    synthetic.put(store, synthetic.register(store), ["a"])
    marker = store.path / "store.json"
    marker.unlink() if content is None else marker.write_text(content)
    with pytest.raises(DamagedStore, match=r"store\.json is missing or damaged"):
        FeatureStore(store.path).sql("FROM activations")
    assert json.loads(ambi("store", "verify", "--format", "json").stdout)[0]["fault"] == fault
    assert ambi("store", "verify", "--repair").exit_code == 0
    assert len(synthetic.contents(FeatureStore(store.path))) == 4
