import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest

from ambiguity_nlu import generate, import_samples
from ambiguity_nlu.api.build import build_samples
from ambiguity_nlu.api.sampling_choices import SamplingChoices
from ambiguity_nlu.builders.door import Door
from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.metrics.productions import as_productions, first_contexts
from ambiguity_nlu.metrics.sample_sets import stored_sets
from ambiguity_nlu.truncation import UNCUT

SAMPLES = pl.DataFrame({"id": ["a", "b", "a", "c", "b", "c"], "text": ["a0", "b0", "a1", None, " b1 ", "c1"]})


def productions(store, data, model, n, decoding="unbiased", max_new_tokens=None, seed=0, out_of_context=False):
    choices = SamplingChoices(None, False, None, max_new_tokens, seed, UNCUT)
    producer = choices.producers(store, [data], model, decoding, [n])[0][0]
    return as_productions(data, *producer.draw(store, data, out_of_context), producer.name)


@pytest.mark.parametrize(
    ("task", "architecture", "options", "prompt", "stop"),
    [
        ("dialogue", "gpt2", {}, "Hi.\nHello!\n", "line"),
        ("dialogue", "gpt2", {"out_of_context": True}, "", "line"),
        ("dialogue", "gpt2", {"template": "dialogpt"}, "Hi.<|endoftext|>Hello!<|endoftext|>", "eos"),
        ("dialogue", "gpt2", {"chat": True}, "Write the next turn of this dialogue.\nHi.\nHello!", "eos"),
        ("dialogue", "gpt2", {"template": "{ID}: {context}", "stop": "sentence"}, "a: Hi.\nHello!", "sentence"),
        ("translation", "marian", {}, "Hi.\nHello!", "eos"),
        ("translation", "t5", {}, "Translate to English: Hi.\nHello!", "eos"),
        ("simplification", "t5", {}, "Simplify: Hi.\nHello!", "eos"),
        ("story", "gpt2", {}, "Hi.\nHello!", "eos"),
        ("text", "gpt2", {}, "Hi.\nHello!", "sentence"),
    ],
)
def test_the_task_and_the_model_choose_the_prompt_and_the_stop(
    store, tiny, dialogues, task, architecture, options, prompt, stop
):
    data = replace(dialogues, task=task, max_new_tokens=41)
    generate(data, tiny(architecture), 1, limit=1, store=store, **options)
    query = "SELECT prompt, stop, max_new_tokens, chat FROM generations JOIN templates USING (template, template_hash)"
    assert store.sql(query).rows() == [(prompt, stop, 41, "chat" in options)]


def test_dialogpt_needs_only_its_name(store, tiny, dialogues, tmp_path):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "DialoGPT-small")
    assert generate(dialogues, folder, 2, max_new_tokens=4, store=store).height == 6
    assert store.sql("SELECT DISTINCT template, stop FROM generations").rows() == [("dialogpt", "eos")]


def test_an_unknown_language_asks_for_a_template(store, tiny, dialogues):
    with pytest.raises(BadInput, match="Translate to Welsh"):
        generate(replace(dialogues, task="translation", language=None), tiny("t5"), 1, store=store)


def test_productions_have_the_shape_of_the_human_ones(store, tiny, dialogues):
    made = productions(store, dialogues, tiny("gpt2"), 4, "top-k=40", max_new_tokens=5)
    assert made.rows.schema == dialogues.rows.schema
    assert made.rows.select("id", "split", "context").equals(dialogues.rows.select("id", "split", "context"))
    listed = generate(dialogues, tiny("gpt2"), 4, "top-k=40", max_new_tokens=5, store=store)
    assert made.rows["productions"].explode().to_list() == listed["text"].to_list()
    alone = productions(store, dialogues, tiny("gpt2"), 4, max_new_tokens=5, out_of_context=True)
    assert alone.rows["productions"].n_unique() == 1
    assert store.counts == Counts(16, 12)


def test_shards_together_draw_each_context_once(store, tiny, dialogues):
    parts = [generate(dialogues, tiny("gpt2"), 2, max_new_tokens=3, shard=(part, 4), store=store) for part in range(4)]
    assert store.counts == Counts(6, 0)
    assert (
        pl.concat(parts)
        .sort("id", "sample")
        .equals(generate(dialogues, tiny("gpt2"), 2, max_new_tokens=3, store=store))
    )


def test_contexts_are_chosen_by_split_and_number(dialogues):
    assert first_contexts(dialogues, 1).rows["id"].to_list() == ["a"]
    assert first_contexts(dialogues, 5, "test").rows["id"].to_list() == ["c"]
    with pytest.raises(BadInput, match="validation, test"):
        first_contexts(dialogues, split="dev")


def test_a_second_run_prints_the_same_and_imports_no_model_code(ambi, tiny, store, tmp_path):
    (tmp_path / "own.txt").write_text("It was late.\nThe dog\n")
    commands = [
        [name, str(tmp_path / "own.txt"), "--model", tiny("gpt2"), "--format", "json"]
        for name in ("generate", "surprisal")
    ]
    commands[0] += ["-n", "3", "--max-new-tokens", "4"]
    first = [ambi(*command) for command in commands]
    assert [len(json.loads(result.stdout)) for result in first] == [6, 2]
    script = f"""
import sys
from ambiguity_nlu.cli import main
for command in {commands!r}:
    main(command, standalone_mode=False)
assert not {{"torch", "transformers"}} & set(sys.modules)"""
    second = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8", check=True)
    assert second.stdout == "".join(result.stdout for result in first)
    assert re.findall(r"^\d+ computed, \d+", second.stderr, re.MULTILINE) == ["0 computed, 6", "0 computed, 2"]


def test_the_tables_and_the_report(ambi, tiny, tmp_path):
    (tmp_path / "own.csv").write_text("context,utterance\nWho?,<script>me</script>\nWhere?,Here $x$\n")
    shown = ambi("generate", tmp_path / "own.csv", "--model", tiny("gpt2"), "--max-new-tokens", 3)
    assert "Why the samples ended" in shown.stdout
    scored = ambi(
        "surprisal", tmp_path / "own.csv", "--model", tiny("gpt2"), "--power", 6, "--report", tmp_path / "r.html"
    )
    assert "power_6" in scored.stdout
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 2
    assert "&lt;script&gt;me" in page


def test_imported_samples_stand_in_for_a_model(store, dialogues):
    import_samples(dialogues, "an-api", SAMPLES, "nucleus=0.9", store=store)
    made = productions(store, dialogues, "an-api", 2, "nucleus=0.9")
    assert made.rows["productions"].to_list() == [["a0", "a1"], ["b0", "b1"], ["", "c1"]]
    with pytest.raises(BadInput, match="pass -n 2"):
        productions(store, dialogues, "an-api", 3, "nucleus=0.9")
    with pytest.raises(BadInput, match=r"It has: --decoding nucleus=0\.9"):
        productions(store, dialogues, "an-api", 2)


def test_an_import_can_grow_but_not_change(store, dialogues):
    import_samples(dialogues, "an-api", SAMPLES.head(3), store=store)
    with pytest.raises(BadInput, match="already has 'b0'"):
        import_samples(dialogues, "an-api", SAMPLES.reverse(), store=store)
    assert store.sql("FROM generations").height == 3
    import_samples(dialogues, "an-api", SAMPLES, store=store)
    assert store.sql("SELECT model, count(*) FROM generations GROUP BY ALL").rows() == [("imported:an-api", 6)]


def test_a_name_that_is_both_a_model_and_an_import_is_refused(store, tiny, dialogues):
    store.model(tiny("gpt2"))
    import_samples(dialogues, tiny("gpt2"), SAMPLES, store=store)
    with pytest.raises(ModelError, match="both a model and imported"):
        productions(store, dialogues, tiny("gpt2"), 2)
    assert productions(store, dialogues, f"imported:{tiny('gpt2')}", 1).rows["productions"][0].to_list() == ["a0"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.csv", 'Run of 3 May\n\nID;Text;Finish Reason\r\nc;Yes, please.;stop\r\nc;"No; thanks.";stop\r\n'),
        ("s.jsonl", '{"context": ["Tea?"], "samples": ["Yes, please.", "No; thanks."]}\n'),
        ("s.tsv", 'context\toutputs\nTea? \t["Yes, please.", "No; thanks."]\n'),
        ("s.csv", 'id,sample_1,sample_2\nc,"Yes, please.",No; thanks.\n'),
    ],
)
def test_files_of_samples_as_people_save_them(store, dialogues, tmp_path, name, content):
    (tmp_path / name).write_text(content, newline="")
    rows = import_samples(dialogues, "an-api", tmp_path / name, store=store)
    assert rows.select("id", "sample", "text").rows() == [("c", 0, "Yes, please."), ("c", 1, "No; thanks.")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,text\na,fine\nz,lost\n", "line 3 has the id 'z'"),
        ("context,text\nTea?,fine\n,lost\n", "line 3 has the context ''"),
        ("id,text,output\na,one,other\n", "could each hold"),
        ("id,answer\na,one\n", "none of 'id', 'answer'"),
        ("id,text\na,\nb,\n", "every sample is empty"),
        ("number,text\n1,one\n", "'id' or 'context'"),
        ("id,text,model\na,one,big\na,other,small\n", "several values of 'model'"),
    ],
)
def test_a_bad_file_of_samples_names_the_cause_and_stores_nothing(store, dialogues, tmp_path, content, cause):
    (tmp_path / "s.csv").write_text(content)
    with pytest.raises(BadInput, match=cause):
        import_samples(dialogues, "an-api", tmp_path / "s.csv", store=store)
    assert store.sql("FROM generations").is_empty()


def test_a_context_is_found_whatever_its_spaces_and_unicode_form(store):
    data = pl.DataFrame({"id": ["x"], "context": ["Zu spät?"]})
    samples = pl.DataFrame({"context": ["Zu\xa0spa\u0308t? "], "text": ["Nein."]})
    assert import_samples(data, "an-api", samples, store=store).row(0)[:2] == ("x", "Zu spät?")


def test_import_on_the_command_line(ambi, dialogues, tmp_path):
    dialogues.rows.write_ndjson(tmp_path / "talks.jsonl")
    SAMPLES.write_csv(tmp_path / "s.csv")
    command = ["generate", tmp_path / "talks.jsonl", "--model", "an-api"]
    assert "Leave out -n" in ambi(*command, "--import", tmp_path / "s.csv", "-n", 2).stderr
    assert "6 new samples of 6 (1 empty)" in ambi(*command, "--import", tmp_path / "s.csv").stderr
    assert [row["text"] for row in json.loads(ambi(*command, "-n", 1, "--format", "json").stdout)] == ["a0", "b0", ""]


def test_each_stored_set_of_samples_is_a_dataset(store, tiny, dialogues):
    with pytest.raises(BadInput, match="ambi generate talks"):
        build_samples(dialogues, None, Door(), store)
    first = productions(store, first_contexts(dialogues, 2), tiny("gpt2"), 3, max_new_tokens=4)
    productions(store, dialogues, tiny("gpt2"), 1, max_new_tokens=4, seed=1)
    productions(store, dialogues, tiny("opt"), 1, max_new_tokens=4, out_of_context=True)
    import_samples(dialogues, "org/An API", SAMPLES, "nucleus=0.9", store=store)
    sets = stored_sets(store, dialogues)
    assert len({each.name for each in sets}) == 3
    assert all(each.rows.schema == dialogues.rows.schema for each in sets)
    assert sets[0].rows["productions"].equals(first.rows["productions"])
    assert tiny("gpt2") not in repr([(each.details(), each.rows.rows()) for each in sets])
    assert [each.name for each in stored_sets(store, dialogues, "org/An API")] == ["talks-an-api-nucleus-0-9"]
