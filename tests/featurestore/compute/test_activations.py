import datetime
import os
import shutil
import subprocess
import sys

import pytest
import torch
import transformers

from ambiguity_nlu import FeatureStore, Template
from ambiguity_nlu.errors import BadInput, ModelError, StoreError
from ambiguity_nlu.featurestore.compute import extraction, prompt_inputs, segment_writer
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.engine import devices, states
from tests.plain import assert_close, solo

PROMPTS = ["one prompt", "another", "one more"]


def keys(store):
    return store.sql("SELECT count(*) FROM activations").item()


def test_rows_and_layers_come_in_the_order_asked(store, tiny):
    everything = store.activations(PROMPTS, tiny("gpt2"))
    asked = store.activations([PROMPTS[2], PROMPTS[0], PROMPTS[2]], tiny("gpt2"), layers=[-1, 0, 3])
    assert torch.equal(asked, everything[[2, 0, 2]][:, [3, 0, 3]])
    assert store.activations([], tiny("gpt2")).shape == (0, 4, 32)


def test_only_what_is_missing_is_computed_and_no_value_changes(store, tiny):
    model = tiny("llama")
    assert store.extract(PROMPTS[:2], model, [1]) == Counts(2, 0)
    first = store.activations(PROMPTS[:2], model, [1])
    assert store.extract(PROMPTS * 2, model, [1]) == Counts(1, 5)
    assert store.extract(PROMPTS, model, "0-2") == Counts(3, 0)
    assert store.extract(PROMPTS, model, "0,2") == Counts(0, 3)
    assert torch.equal(store.activations(PROMPTS[:2], model, [1]), first)
    assert_close(store.activations(PROMPTS, model), solo(model, PROMPTS))
    assert keys(store) == 12


def test_a_hit_imports_no_transformers_and_needs_no_model_files(store, tiny, tmp_path):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "model")
    total = store.activations(PROMPTS, folder).sum().item()
    shutil.rmtree(folder)
    script = f"""
import sys, ambiguity_nlu
assert ambiguity_nlu.FeatureStore().activations({PROMPTS}, {str(folder)!r}).sum().item() == {total}
assert "transformers" not in sys.modules and "huggingface_hub" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(ModelError, match="does not hold the files"):
        FeatureStore(store.path).activations(["new"], folder)


def test_templates_that_give_the_same_input_share_one_computation(store, tiny):
    first, second = Template("first", "Q: {q}"), Template("second", "{q}")
    assert store.extract(["Q: why"] * 2, tiny("gpt2"), template=[first, second]) == Counts(1, 1)
    assert store.extract(["Q: why"], tiny("gpt2")) == Counts(0, 1)
    rows = store.sql("SELECT template, vector FROM activations WHERE layer = 2 ORDER BY ALL")
    assert rows["template"].to_list() == ["first", "raw", "second"]
    assert rows["vector"].n_unique() == 1


def test_layers_of_different_widths(store, tiny):
    model = tiny("opt", hidden_size=16, word_embed_proj_dim=8)
    with pytest.raises(BadInput, match="layer 2 is 16 wide and layer 3 is 8 wide"):
        store.activations(PROMPTS, model)
    store.extract(PROMPTS, model)
    assert_close(store.activations(PROMPTS, model, [3]), solo(model, PROMPTS, layers=slice(3, 4)))
    assert store.sql("SELECT DISTINCT layer, len(vector) FROM activations ORDER BY 1")[:, 1].to_list() == [16] * 3 + [8]


def test_chat_wrapping_is_opt_in_with_one_bos(store, tiny):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny("llama"))
    ids = tokenizer.apply_chat_template([{"role": "user", "content": "hi"}], add_generation_prompt=True).input_ids
    assert ids.count(tokenizer.bos_token_id) == 1
    both = store.activations(
        ["hi", "hi"], tiny("llama"), template=[Template("t", "{x}", chat) for chat in (True, False)]
    )
    assert_close(both, solo(tiny("llama"), [ids, "hi"]))


def test_a_chat_template_never_sees_the_clock(store, tiny, monkeypatch):
    loaded, inputs = store.runner.load(store.model(tiny("llama"))), []
    loaded.tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}"
    for year in (2001, 2002):
        clock = type("Clock", (), {"now": staticmethod(lambda year=year: datetime.datetime(year, 1, 1))})
        monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)
        inputs.append(loaded.encode(["hi"], chat=True))
    assert inputs[0] == inputs[1]
    assert loaded.tokenizer.decode(inputs[0][0]) == "26 Jul 2024 hi"


def test_an_over_long_prompt_is_refused_before_any_work(store, tiny):
    model, long = tiny("llama", max_position_embeddings=32), "x" * 40 + " Answer:"
    with pytest.raises(BadInput, match=r"Prompt 2 .* has 49 tokens, .* takes 32"):
        store.activations(["a", long], model)
    assert keys(store) == 0
    assert_close(store.activations([long], model, truncate="end"), solo(model, [long[-31:]]))
    assert_close(store.activations([long], model, truncate="start:10"), solo(model, [long[:9]]))
    with pytest.raises(BadInput, match="49 tokens"):
        store.activations([long], model)


def test_truncation_keeps_special_tokens_and_chat_wrapping(store, tiny):
    loaded = store.runner.load(store.model(tiny("bert")))
    assert loaded.tokenizer.decode(loaded.truncated("abcdef", False, "end", 4)) == "<s>ef</s>"
    assert loaded.tokenizer.decode(loaded.truncated("abcdef", True, "end", 23)) == "<s>[user] ef</s>[assistant] "


def test_roberta_fills_its_whole_window(store, tiny):
    model = store.model(tiny("roberta", max_position_embeddings=20))
    assert store.activations(["x" * 99], model, pooling="none", truncate="end")[0].shape[0] == model.max_tokens == 19


@pytest.mark.parametrize("prompt", ["", " \n", None, 3, "\ud800"])
def test_an_unusable_prompt_is_named(store, tiny, prompt):
    with pytest.raises(BadInput, match="Prompt 2"):
        store.activations(["fine", prompt], tiny("gpt2"))


def test_an_empty_text_embeds_when_allowed(store, tiny):
    assert_close(
        store.activations([""], tiny("bert"), pooling="mean", allow_empty=True), solo(tiny("bert"), [""], "mean")
    )
    assert store.activations([""], tiny("gpt2"), allow_empty=True).isfinite().all()


def test_a_tokenizer_needs_no_pad_token(store, tiny):
    store.runner.load(store.model(tiny("bert"))).tokenizer.pad_token = None
    assert_close(store.activations(PROMPTS, tiny("bert")), solo(tiny("bert"), PROMPTS))


def test_overflow_is_refused_and_bfloat16_reads_back_exactly(store, tiny, tmp_path):
    folder = shutil.copytree(tiny("llama"), tmp_path / "model")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    model.get_input_embeddings().weight.data[:, 0] = 70144
    model.save_pretrained(folder)
    with pytest.raises(ModelError, match="not finite in float16 for prompt 1"):
        store.activations(["a"], folder, dtype="float16")
    assert keys(store) == 0
    assert store.activations(["a"], folder, [0], dtype=torch.bfloat16)[0, 0, 0].item() == 70144
    assert store.sql("SELECT vector[1] FROM activations").item() == 70144


def test_an_interrupted_run_keeps_its_work(store, tiny, monkeypatch):
    monkeypatch.setattr(devices, "CPU_TOKENS", 1)
    prompts, add = [f"{number} prompt" for number in range(10)], segment_writer.SegmentWriter.add

    def interrupted(self, rows, *rest):
        if rows[0] == 6:
            raise KeyboardInterrupt
        add(self, rows, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(segment_writer.SegmentWriter, "add", interrupted)
        store.extract(prompts, tiny("gpt2"))
    assert store.extract(prompts, tiny("gpt2")) == Counts(4, 6)


def test_many_windows_and_segments_equal_one(store, tiny, monkeypatch):
    for module, name, value in [(extraction, "LOOKUP_PROMPTS", 7), (prompt_inputs, "WINDOW_PROMPTS", 5)]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(segment_writer, "COMMIT_SECONDS", 0)
    prompts = [f"prompt {number * 7 % 23}" for number in range(30)]
    assert_close(store.activations(prompts, tiny("t5")), solo(tiny("t5"), prompts))
    assert len(os.listdir(store.folder.segments)) >= 5  # noqa: PTH208


def test_running_out_of_gpu_memory_shrinks_the_batch(store, tiny, monkeypatch):
    run, room = states.Reader.run, [3]

    def limited(self, layout, prompts, *rest, **named):
        if len(prompts) > room[0]:
            raise torch.OutOfMemoryError
        return run(self, layout, prompts, *rest, **named)

    monkeypatch.setattr(states.Reader, "run", limited)
    prompts = [f"prompt {number}" for number in range(20)]
    assert_close(store.activations(prompts, tiny("gpt2")), solo(tiny("gpt2"), prompts))
    room[0] = 0
    with pytest.raises(ModelError, match="does not fit in GPU memory"):
        store.activations(["new"], tiny("gpt2"))


def test_device_map_auto(tmp_path, tiny):
    store = FeatureStore(tmp_path / "spread", device_map="auto")
    assert_close(store.activations(PROMPTS, tiny("llama")), solo(tiny("llama"), PROMPTS))


def test_a_run_too_large_for_the_disk_does_not_start(store, tiny, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: type("Usage", (), {"free": 3 * 4 * 32 * 4}))
    with pytest.raises(StoreError, match=r"needs .* GB is free"):
        store.extract(PROMPTS, tiny("gpt2"))
    assert store.extract(PROMPTS, tiny("gpt2"), [1, 2]).computed == 3


def test_batches_and_the_torch_dataset_equal_one_read(store, tiny):
    prompts = [f"prompt {number}" for number in range(7)]
    whole = store.activations(prompts, tiny("gpt2"), [2, 1])
    assert torch.equal(torch.cat(list(store.batches(prompts, tiny("gpt2"), size=3, layers=[2, 1]))), whole)
    dataset = store.torch_dataset(prompts, tiny("gpt2"), layers=[2, 1])
    assert torch.equal(torch.cat(list(torch.utils.data.DataLoader(dataset, batch_size=4))), whole)
    assert torch.equal(dataset[-1], whole[-1])


def test_prompts_from_a_file(store, tiny, tmp_path):
    (tmp_path / "p.csv").write_text("prompt\n" + "\n".join(PROMPTS))
    assert torch.equal(store.activations(tmp_path / "p.csv", tiny("gpt2")), store.activations(PROMPTS, tiny("gpt2")))
    with pytest.raises(BadInput, match="pass a list of one"):
        store.activations("one prompt", tiny("gpt2"))
