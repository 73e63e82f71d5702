import copy
import json
import math
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

from ambiguity_nlu import surprisal
from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.engine.states import reader_of
from ambiguity_nlu.featurestore.engine.vocabulary import start_token
from ambiguity_nlu.metrics.utterance_surprisal import aggregates
from ambiguity_nlu.template import RAW, Template
from ambiguity_nlu.truncation import UNCUT, Truncation
from tests import plain_generation

LABELS = ["entailment", "end", "neutral"]


def ids(loaded, text):
    return loaded.tokenizer(text, add_special_tokens=False).input_ids


def logprobs(plain, prompt, tokens):
    return plain_generation.logits(plain, prompt, tokens).log_softmax(-1)[range(len(tokens)), tokens].numpy()


def surprisal_rows(store, contexts, utterances, model, join="space", cut=UNCUT):
    return store.surprisal(store.model(model), contexts, utterances, join, cut)


def label_logprobs(store, prompts, labels, model, templates=RAW):
    return store.label_logprobs(store.model(model), prompts, labels, templates)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
@pytest.mark.parametrize(
    ("context", "join", "before", "scored"),
    [
        ("", "space", "", "Go on"),
        ("Well.", "space", "Well.", " Go on"),
        ("Well.", "newline", "Well.\n", "Go on"),
        ("Well.\n", "space", "Well.\n", "Go on"),
        ("Well.", "separate", "Well.", "Go on"),
    ],
)
def test_every_token_is_scored_after_one_bos(store, tiny, pair, architecture, context, join, before, scored):
    loaded, plain = pair(architecture)
    row = surprisal_rows(store, [context], ["Go on"], tiny(architecture), join).row(0, named=True)
    assert "".join(row["tokens"]) == scored
    expected = -logprobs(plain, [1, *ids(loaded, before)], ids(loaded, scored))
    np.testing.assert_allclose(row["token_surprisal"], expected, atol=1e-4)
    assert min(row["token_surprisal"]) > 0


def test_a_token_that_spans_the_join_is_scored(store, tiny, tmp_path):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "model")
    pieces = ["<s>", *"Answer", "An", "Ans", "Answ", "Answe", "Answer", "se", "ss"]
    merges = [(piece[:-1], piece[-1]) for piece in pieces[7:]]
    merging = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, merges))
    transformers.PreTrainedTokenizerFast(tokenizer_object=merging, bos_token="<s>").save_pretrained(folder)
    joined = surprisal_rows(store, ["Ans", ""], ["wer", "Answer"], folder, "none")
    assert joined["tokens"].to_list() == [["Answer"]] * 2
    assert joined["token_surprisal"][0][0] == pytest.approx(joined["token_surprisal"][1][0])
    assert surprisal_rows(store, ["Ans"], ["wer"], folder, "separate")["tokens"].to_list() == [list("wer")]
    # "ss" is split again before "e", and its first "s" is still the context's.
    assert surprisal_rows(store, ["ss"], ["e"], folder, "none")["tokens"].to_list() == [["se"]]


@pytest.mark.parametrize(("architecture", "start"), [("gpt2", "<|endoftext|>"), ("llama", "<s>")])
def test_a_bos_that_the_tokenizer_never_adds_gives_way_to_the_document_separator(pair, architecture, start):
    loaded, _ = pair(architecture)
    loaded = replace(loaded, tokenizer=copy.deepcopy(loaded.tokenizer))
    loaded.tokenizer.add_tokens(["<|endoftext|>"], special_tokens=True)
    assert loaded.tokenizer.decode([start_token(loaded)]) == start


def test_a_word_pays_for_the_boundary_after_it_and_not_for_the_one_before(store, tiny, pair):
    loaded, plain = pair("gpt2")
    tokens = ids(loaded, " ab  c")
    p = plain_generation.logits(plain, [1, *ids(loaded, "So")], tokens).softmax(-1)
    own, boundary = p[range(6), tokens], p[:, [2, *ids(loaded, " \n\t\r")]].sum(-1)
    expected = [own[:3].prod() * boundary[3] / boundary[0], own[3:].prod() * boundary[6] / boundary[3]]
    row = surprisal_rows(store, ["So"], ["ab  c"], tiny("gpt2")).row(0, named=True)
    assert row["words"] == ["ab", "c"]
    np.testing.assert_allclose(row["word_surprisal"], -torch.stack(expected).log(), atol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "t5"])
def test_the_whole_label_is_scored_and_stored(store, tiny, pair, architecture):
    loaded, plain = pair(architecture)
    prompts, chat = ["Answer:", "Which?\n", "Answer:", "Say"], Template("asked", "{prompt}", chat=True)
    templates = [RAW, RAW, RAW, chat]
    found = label_logprobs(store, prompts, LABELS, tiny(architecture), templates)
    for prompt, template, own in zip(prompts, templates, found, strict=True):
        form = "{}</s>" if architecture == "t5" else " {}" if prompt == "Answer:" else "{}"
        opened = [1] * (architecture == "gpt2" and not template.chat) + loaded.encode([prompt], template.chat)[0]
        expected = [logprobs(plain, opened, ids(loaded, form.format(label))).sum() for label in LABELS]
        np.testing.assert_allclose(own, expected, atol=1e-3)
    assert store.counts == Counts(9, 0)
    again = label_logprobs(store, prompts[:2], [*LABELS[::-1], "new"], tiny(architecture))
    assert (again[:, :3] == found[:2, ::-1]).all()
    assert store.counts == Counts(11, 6)


@pytest.mark.parametrize("architecture", ["t5", "pegasus"])
def test_each_prompt_is_encoded_once_for_all_labels(store, tiny, architecture):
    model, encoded = store.model(tiny(architecture)), []
    label_logprobs(store, ["So that the trial is over"], LABELS, model)
    first_block = reader_of(store.runner.load(model, head=True)).stack.blocks[0]
    first_block.register_forward_pre_hook(lambda _, args: encoded.append(len(args[0])))
    label_logprobs(store, ["One", "Another"], LABELS, model)
    assert sum(encoded) == 2


def test_a_long_context_is_refused_unless_its_end_may_be_kept(store, tiny):
    model, long = tiny("gpt2", n_positions=16), "a long way before the end"
    with pytest.raises(BadInput, match=r"a long way.*25 tokens.*--truncate"):
        surprisal_rows(store, [long], ["Yes"], model)
    rows = surprisal_rows(store, [long, long[-11:]], ["Yes"] * 2, model, cut=Truncation("end"))
    assert rows["truncated"].to_list() == [True, False]
    np.testing.assert_allclose(*rows["token_surprisal"], atol=1e-5)
    with pytest.raises(BadInput, match="--truncate"):
        surprisal_rows(store, [long], ["Yes"], model)
    with pytest.raises(BadInput, match="Split it"):
        surprisal_rows(store, [""], [long], model, cut=Truncation("end"))
    with pytest.raises(BadInput, match="no tokens"):
        surprisal_rows(store, [""], [""], model)


def test_scores_that_are_not_finite_are_not_stored(store, tiny):
    model = store.model(tiny("gpt2"))
    with torch.inference_mode():
        store.runner.load(model, head=True).module.transformer.ln_f.bias[0] = torch.inf
    with pytest.raises(ModelError, match="not finite"):
        surprisal_rows(store, [""], ["Hi"], model)
    assert store.sql("FROM surprisal").is_empty()


def test_aggregates():
    rows = pl.DataFrame({"tokens": [[1.0, 4.0, 4.0], [9.0]]}).select(**aggregates(pl.col("tokens"), [0.5, 2]))
    assert rows.columns == ["sum", "mean", "max", "variance", "power_0.5", "power_2"]
    assert rows.rows() == [pytest.approx(row) for row in [(9, 3, 4, 2, 5, 33), (9, 9, 9, 0, 3, 81)]]


@pytest.mark.parametrize("architecture", ["gpt2", "t5"])
def test_the_levels_agree_and_share_one_computation(store, tiny, architecture):
    data = pl.DataFrame({"id": ["x", "y"], "context": ["It rained.", None], "utterance": ["We ran.", "Stay in"]})
    model = tiny(architecture)
    whole, words, tokens = (surprisal(data, model, level, store=store) for level in ("utterance", "word", "token"))
    assert store.counts == Counts(3, 6)
    sums = tokens.group_by("in_context", "id").agg(pl.sum("surprisal")).sort(~pl.col("in_context"), "id")["surprisal"]
    np.testing.assert_allclose(sums, [*whole["sum"], *whole["sum_out_of_context"]])
    assert (whole["sum"] == whole["sum_out_of_context"]).to_list() == [False, True]
    assert words.select("id", "position", "word").rows() == [
        ("x", 0, "We"),
        ("x", 1, "ran."),
        ("y", 0, "Stay"),
        ("y", 1, "in"),
    ]
    bits = surprisal(data, model, unit="bits", out_of_context=False, store=store)
    np.testing.assert_allclose(bits["variance"], whole["variance"] / math.log(2) ** 2)
    assert "sum_out_of_context" not in bits.columns


def test_words_that_the_tokens_do_not_show_are_null_and_counted(store, tiny, capsys):
    words = surprisal(["a b", "c\vd"], tiny("gpt2"), "word", store=store)
    assert words["surprisal"].is_null().to_list() == [False, False, True, True]
    assert "1 texts" in capsys.readouterr().err


def test_gpt2_gives_the_authors_provo_surprisals(store, sources, oracles):
    lines = (oracles / "provo_gpt2_token_surprisal.jsonl").read_text().splitlines()
    found = surprisal("provo", "openai-community/gpt2", "token", join="separate", store=store, sources=sources)
    values = {key: rows["surprisal"] for key, rows in found.group_by("id", "in_context")}
    assert len(values) == 2 * len(lines) == 272
    for item in map(json.loads, lines):
        np.testing.assert_allclose(values[item["id"], True], item["in_context_surprisal"], atol=1e-3)
        np.testing.assert_allclose(values[item["id"], False], item["out_of_context_surprisal"], atol=1e-3)
