"""The list that a push shows before anything leaves."""

from collections.abc import Iterator

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.storage import snapshots
from ambiguity_nlu.featurestore.storage.shareable import shareable
from ambiguity_nlu.featurestore.storage.tables.core import MODELS
from ambiguity_nlu.featurestore.upkeep.portion import Portion
from ambiguity_nlu.featurestore.upkeep.sizes import sizes_query


def outgoing(portion: Portion) -> Iterator[str]:
    source, models = portion.source, portion.about_models(MODELS)
    names = dict(source.sql(f"SELECT model_id, model FROM ({models})").iter_rows())
    held: dict[str, list[str]] = {model_id: [] for model_id in names}
    vectors = source.sql(
        f"""SELECT model_id, list_sort(list(DISTINCT layer)), sum(bytes)::BIGINT
            FROM ({sizes_query(portion.keys)}) GROUP BY model_id"""
    )
    total = source.sql(f"SELECT coalesce(sum(strlen(prompt)), 0)::BIGINT FROM ({portion.keys})").item()
    prompts = dict(source.sql(f"SELECT model_id, count(DISTINCT prompt_hash) FROM ({portion.keys}) GROUP BY 1").rows())
    for model_id, layers, size in vectors.iter_rows():
        what = f"{prompts[model_id]:,} prompts with their text, and their states at layers {_ranges(layers)}"
        held.setdefault(model_id, []).append(what)
        total += size or 0
    for table, query in portion.results():
        counts = f"SELECT model_id, count(*), sum(strlen(own::VARCHAR))::BIGINT FROM ({query}) AS own GROUP BY 1"
        for model_id, rows, size in source.sql(counts).iter_rows():
            held.setdefault(model_id, []).append(f"{rows:,} rows of {table.name}")
            total += size
    if not any(held.values()):
        raise BadInput("The store has no results of such models and layers, so there is nothing to send.")
    for model_id, parts in held.items():
        yield f"  Model {names.get(model_id, model_id)}: {'; '.join(parts) or 'its name and shape'}."
    for version in portion.datasets:
        if data := snapshots.read(source, version):
            rows = shareable(data).rows
            total += int(rows.estimated_size())
            yield f"  Dataset {version.name}: {len(rows):,} rows, with the columns {', '.join(rows.columns)}."
            if private := [column for column in data.rows.columns if column not in rows.columns]:
                yield f"    These columns stay here: {', '.join(private)}."
    yield f"  Size: about {max(0.1, total / 1e6):,.1f} MB."


def _ranges(numbers: list[int]) -> str:
    """Rising numbers as in `--layers`: 0-3,8."""
    firsts = [number for number in numbers if number - 1 not in numbers]
    lasts = [number for number in numbers if number + 1 not in numbers]
    return ",".join(
        str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)
    )
