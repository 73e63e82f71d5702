import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from ambiguity_nlu import import_samples, load_data, variability
from ambiguity_nlu.errors import BadInput

TEXTS = {"a": ["Fine.", "Not bad, thanks."], "c": ["It's hot.", "No"]}


def chat(texts, model="big"):
    choices = [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"} for text in texts]
    return {"id": "chatcmpl-1", "model": model, "choices": choices}


def batch(id_, body, status=200):
    return {"id": f"batch_{id_}", "custom_id": id_, "response": {"status_code": status, "body": body}, "error": None}


def response(text):
    return {"output": [{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": text}]}]}


def imported(records, dialogues, store, tmp_path):
    (tmp_path / "s.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return import_samples(dialogues, "an-api", tmp_path / "s.jsonl", store=store)


@pytest.mark.parametrize(
    "records",
    [
        [batch(id_, chat(texts)) for id_, texts in TEXTS.items()],
        [batch(id_, {"choices": [{"text": f" {text}"} for text in texts]}) for id_, texts in TEXTS.items()],
        [batch(id_, response(text)) for id_, texts in TEXTS.items() for text in texts],
        [
            {"request_id": id_, "outputs": [{"text": t, "token_ids": [1]} for t in texts]}
            for id_, texts in TEXTS.items()
        ],
        [{"id": id_, "response": chat(texts)} for id_, texts in TEXTS.items()],
        [{"id": id_, "output": repr(texts)} for id_, texts in TEXTS.items()],
    ],
)
def test_replies_of_servers_and_lists_in_a_cell_give_their_texts(records, dialogues, store, tmp_path):
    rows = imported(records, dialogues, store, tmp_path)
    assert rows.select("id", "text").rows() == [(id_, text) for id_, texts in TEXTS.items() for text in texts]


def test_failures_and_refusals_are_counted_and_never_stored(dialogues, store, tmp_path, capsys):
    expired = {"id": "x", "custom_id": "b", "response": None, "error": {"code": "batch_expired"}}
    records = [batch("a", chat(["Fine.", None])), batch("c", {"error": {"message": "No."}}, 429), expired]
    assert imported(records, dialogues, store, tmp_path)["text"].to_list() == ["Fine."]
    assert "left out 1 replies without text, such as refusals and tool calls, 2 failed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([{"id": "a", "text": {"answer": "Fine."}}], "column 'text'.* is an object"),
        ([{"id": "a", "output": [464, 3290]}], "not text"),
        ([{"id": "a", "output": "[‘Yes’, ‘No’]"}], "starts as a list but is not one"),
        ([{"id": "a", "output": 0.5}], "not text"),
        ([{"id": "a", "output": "['Yes', 'No']"}, {"id": "b", "output": "Maybe"}], "is a list, and other cells"),
        ([batch("a", chat(["Yes"])), batch("b", chat(["No"], "small"))], "several models"),
    ],
)
def test_what_is_not_text_is_refused(records, cause, dialogues, store, tmp_path):
    with pytest.raises(BadInput, match=cause):
        imported(records, dialogues, store, tmp_path)
    assert store.sql("FROM generations").is_empty()


def test_line_aligned_files_keep_their_lines_together(ambi):
    files = {"src.en": "Hi.\n\nBye.\nHi.\n", "ref1.de": "Hallo.\n\nAde.\nTag.\n", "ref2.de": "Moin.\n\n\nServus."}
    for name, text in (files | {"sys.de": "Hei.\n\n\nHo.\n", "short.de": "Hei.\n"}).items():
        Path(name).write_text(text)
    columns = {"productions": "ref*.de"}
    productions = load_data("src.en", columns=columns).rows["productions"].to_list()
    assert productions == [["Hallo.", "Moin."], ["Ade."], ["Tag.", "Servus."]]
    rows = import_samples("src.en", "mt", "sys.de", columns=columns)
    assert rows.select("context", "text").rows() == [("Hi.", "Hei."), ("Bye.", ""), ("Hi.", "Ho.")]
    with pytest.raises(BadInput, match=r"short\.de has 1 lines and src\.en has 4"):
        load_data("src.en", columns={"productions": ["ref1.de", "short.de"]})


def test_several_system_files_are_a_sample_each_and_the_capped_share_is_in_every_table(dialogues, store, tmp_path):
    files = [tmp_path / "one.txt", tmp_path / "two.txt"]
    for file in files:
        file.write_text("".join(f"{file.stem} {id_}\n" for id_ in "abc"))
    assert import_samples(dialogues, "files", files, store=store).row(4)[:4:3] == ("b", "two b")
    ended = {"id": list("aabbcc"), "text": list("uvwxyz"), "finish_reason": [*["stop"] * 5, "length"]}
    import_samples(dialogues, "an-api", ended, store=store)
    names = ["summary", "contexts", "comparison", "worst", "pairs"]
    tables = variability(dialogues, ["files", "an-api"], distance="lexical-1", table=names, store=store)
    shares = [set(table.filter(producer="an-api unbiased")["capped"].round(3)) for table in tables]
    assert shares == [{0.167}, {0, 0.5}, {0.167}, {0, 0.5}, {0, 0.5}]
    assert tables[0].filter(producer="files unbiased")["capped"].count() == 0


AWKWARD = [
    "- Yes.",
    "'- Yes.",
    "''=1",
    "=1+1",
    "@me",
    "'tis",
    '["a", "b"]',
    '{"a": 1}',
    "NA",
    "007",
    "",
    "a\rb",
    'x,"y"\r\nz',
]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
@settings(
    max_examples=2, derandomize=True, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(drawn=st.lists(st.text("'-=+@,;\"\n\t []{}a1é").map(str.strip), min_size=8, max_size=8))
def test_exported_samples_import_as_the_same_texts(ambi, suffix, drawn):
    texts, name = [*AWKWARD, *drawn], f"first-{abs(hash((suffix, *drawn)))}"
    pl.DataFrame({"id": ["-1"], "context": ["- Who?"], "productions": [["Me."]]}).write_ndjson("humans.jsonl")
    import_samples("humans.jsonl", name, pl.DataFrame({"id": "-1", "samples": [texts]}))
    assert ambi("generate", "humans.jsonl", "--model", name, "-n", len(texts), "--output", f"s.{suffix}").exit_code == 0
    assert import_samples("humans.jsonl", f"{name}-again", f"s.{suffix}")["text"].to_list() == texts
