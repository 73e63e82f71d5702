"""Start-up time. The targets allow twice and five times the time of importing DuckDB."""

import sys
import tempfile
from collections.abc import Iterator

from ambiguity_nlu import FeatureStore
from benchmarks.timing import AMBI, command
from tests.featurestore import synthetic


def best(*arguments: object) -> float:
    return min(command(*arguments)[0] for _ in range(7))


def measure() -> Iterator[dict]:
    row = {"against": "import duckdb", "theirs_s": best(sys.executable, "-c", "import duckdb"), "agree": True}
    yield row | {"job": "ambi --help", "ours_s": best(AMBI, "--help"), "target": 1 / 2}
    with tempfile.TemporaryDirectory() as folder:
        synthetic.put(store := FeatureStore(folder), synthetic.register(store), [f"Prompt {n}" for n in range(300)])
        for job, value in (("counting rows", "count(*)"), ("reading vectors", "avg(vector[1])")):
            seconds = best(AMBI, "sql", f"SELECT layer, {value} FROM activations GROUP BY ALL", "--store", folder)
            yield row | {"job": f"ambi sql, {job}", "ours_s": seconds, "target": 1 / 5}
