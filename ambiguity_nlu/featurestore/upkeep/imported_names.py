"""Imported samples are known by a name alone, so two stores can mean different samples by one."""

from ambiguity_nlu.featurestore.compute.imported import PREFIX
from ambiguity_nlu.featurestore.storage.dataset_names import free_name
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.model_outputs import GENERATIONS
from ambiguity_nlu.featurestore.upkeep.portion import Portion
from ambiguity_nlu.progress import note
from ambiguity_nlu.sql_text import identifier, literal


def new_model_id(portion: Portion, target: Storage) -> str:
    """SQL for a source row's `model_id` in the target: another name, where one of its samples differs there."""
    source, cases = portion.source, []
    if not source.log(GENERATIONS).live() or not target.log(GENERATIONS).live():
        return "model_id"
    key = ", ".join(identifier(name) for name in GENERATIONS.key if name != "model_id")
    theirs, ours = (
        f"(FROM {store.log(GENERATIONS).query()} WHERE starts_with(model_id, '{PREFIX}'))" for store in (source, target)
    )
    with target.cursor() as connection:
        names = [name for (name,) in connection.sql(f"SELECT DISTINCT model_id FROM {theirs} ORDER BY 1").fetchall()]
        clashes = connection.sql(
            f"""SELECT theirs.model_id, list(DISTINCT ours.model_id) FROM {theirs} AS theirs JOIN {ours} AS ours
                USING ({key}) WHERE theirs.text != ours.text GROUP BY 1 ORDER BY 1"""
        ).fetchall()
    for name, different in clashes:
        if name in different and name in (portion.scope.model_ids or names):
            names.append(new := free_name(name, {*different, *names}))
            note(f"There are other samples named {name}, so those copied are {new}.")
            cases.append(f"WHEN {literal(name)} THEN {literal(new)}")
    return f"CASE model_id {' '.join(cases)} ELSE model_id END" if cases else "model_id"
