import io
import json
import shutil
import warnings

import numpy as np
import pytest
import sentencepiece
import torch
import transformers

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.sampling import Sampling
from ambiguity_nlu.featurestore.models import runtime
from tests import plain_generation
from tests.plain import assert_close, solo
from tests.tiny_models import VOCABULARY, byte_tokenizer

TEXTS = ["The bank was steep.", "No."]


def test_a_token_beyond_the_embedding_is_named_and_other_texts_still_run(store, tiny, tmp_path):
    folder, tokenizer = shutil.copytree(tiny("llama"), tmp_path / "model"), byte_tokenizer("<s> $A")
    tokenizer.add_tokens(["steep"])
    tokenizer.save_pretrained(folder)
    model = store.model(folder)
    for run in [
        lambda: store.activations(TEXTS, model),
        lambda: store.surprisal(model, [""], TEXTS[:1]),
        lambda: store.label_logprobs(model, ["a"], ["steep"]),
        lambda: store.samples(model, TEXTS, Sampling(1)),
    ]:
        with pytest.raises(BadInput, match=r"token 'steep', number 259.*resize_token_embeddings"):
            run()
    assert_close(store.activations(TEXTS[1:], model), solo(folder, TEXTS[1:]))


def test_a_tokenizer_may_have_only_its_sentencepiece_file(store, tiny, tmp_path):
    folder = shutil.copytree(tiny("t5"), tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    trained, special = io.BytesIO(), {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=trained,
        vocab_size=30,
        hard_vocab_limit=False,
        minloglevel=2,
        **special,
    )
    (folder / "spiece.model").write_bytes(trained.getvalue())
    ids = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue()).encode(TEXTS, add_eos=True)
    assert_close(store.activations(TEXTS, folder), solo(tiny("t5"), ids))


def test_a_multimodal_checkpoint_scores_and_continues_text(store, tmp_path):
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "head_dim": 8,
    }
    text = sizes | {"model_type": "mistral", "vocab_size": VOCABULARY, "num_key_value_heads": 2}
    config = transformers.Mistral3Config(
        text_config=text, vision_config=sizes | {"image_size": 28}, image_token_index=0
    )
    plain = transformers.AutoModelForImageTextToText.from_config(config).eval()
    plain.save_pretrained(tmp_path / "model")
    byte_tokenizer().save_pretrained(tmp_path / "model")
    model, tokens = store.language_model(tmp_path / "model"), byte_tokenizer()("Hi").input_ids
    expected = -plain_generation.logits(plain, [1], tokens).log_softmax(-1)[range(2), tokens]
    np.testing.assert_allclose(store.surprisal(model, [""], ["Hi"])["token_surprisal"][0], expected, atol=1e-4)
    assert store.samples(model, ["Hi"], Sampling(2, max_new_tokens=2))[0].height == 2


def test_a_decoder_starts_where_its_generation_config_says_even_without_its_head(store, tiny, tmp_path):
    folder = shutil.copytree(tiny("t5"), tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"decoder_start_token_id": 7}))
    plain = transformers.AutoModel.from_pretrained(folder)
    assert torch.allclose(store.activations(["a"], folder, [0])[0, 0], plain.get_input_embeddings().weight[7])
    assert store.request(["a"], folder).keys.readout.method == 2
    assert store.request(["a"], folder, pooling="mean").keys.readout.method == 1


def test_a_label_does_not_repeat_the_token_that_bart_is_made_to_begin_with(store, tiny, tmp_path):
    folder = shutil.copytree(tiny("bart"), tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"decoder_start_token_id": 0, "forced_bos_token_id": 1}))
    (tokenizer := byte_tokenizer("<s> $A </s>")).save_pretrained(folder)
    plain, label = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder), tokenizer("yes").input_ids
    expected = plain_generation.logits(plain, tokenizer("Hi").input_ids, label).log_softmax(-1)[range(5), label][1:]
    assert store.label_logprobs(store.model(folder), ["Hi"], ["yes"]).item() == pytest.approx(
        expected.sum().item(), abs=1e-3
    )


def test_a_gpu_that_torch_cannot_use_is_mentioned_once(monkeypatch, capsys):
    def too_old():
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old. Please update.", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", too_old)
    runtime._best_device.cache_clear()
    assert [runtime.pick_device(name).type for name in ("cpu", None, None)] == ["cpu"] * 3
    runtime._best_device.cache_clear()
    (said,) = capsys.readouterr().err.splitlines()
    assert "driver on your system is too old" in said and "nvidia-smi" in said
