import shutil

import numpy as np
import pytest
import torch
import transformers

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.compute.sampling import Sampling
from ambiguity_nlu.featurestore.engine.decoding import Decoding

PIECES = ["<s>", "<pad>", "</s>", "<unk>", *"▁abcdefghijklmnopqrstuvwxyz."]
SOURCE, TARGET = "a bank.", "eine bank."


def translator(tiny, folder, family="nllb", **languages):
    architecture = "m2m_100" if family == "nllb" else "mbart"
    start = {"decoder_start_token_id": 2, "pad_token_id": 1, "bos_token_id": 0}
    shutil.copytree(tiny(architecture, **start), folder, ignore=shutil.ignore_patterns("tokenizer*", "chat*"))
    if family == "nllb":
        codes, vocabulary = ["eng_Latn", "deu_Latn", "fra_Latn"], {piece: n for n, piece in enumerate(PIECES)}
        tokenizer = transformers.NllbTokenizer(vocabulary, [], additional_special_tokens=codes, **languages)
    else:
        tokenizer = transformers.MBart50Tokenizer([(piece, -1.0) for piece in PIECES], **languages)
    tokenizer.save_pretrained(folder)
    return str(folder)


@torch.no_grad()
def plainly(folder, source, target):
    """Each target token's surprisal after the language's, that of the closing one, and the greedy translation."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, src_lang=source, tgt_lang=target)
    pair = tokenizer(SOURCE, text_target=TARGET, return_tensors="pt")
    labels = pair.labels[0]
    surprisal = -model(**pair).logits[0].log_softmax(-1)[range(len(labels)), labels]
    greedy = model.generate(pair.input_ids, forced_bos_token_id=int(labels[0]), max_new_tokens=7)[0]
    return surprisal[1:], tokenizer.decode(greedy, skip_special_tokens=True).strip()


@pytest.mark.parametrize(
    ("family", "saved", "suffix", "language", "source", "target"),
    [
        ("nllb", {"tgt_lang": "deu_Latn"}, "", None, "eng_Latn", "deu_Latn"),
        ("nllb", {"tgt_lang": "deu_Latn"}, "", "fr", "eng_Latn", "fra_Latn"),
        ("nllb", {}, "#fr:deu_Latn", "en", "fra_Latn", "deu_Latn"),
        ("mbart50", {}, "#de", None, "en_XX", "de_DE"),
    ],
)
def test_a_translator_reads_and_writes_the_languages_asked(
    store, tiny, tmp_path, family, saved, suffix, language, source, target
):
    folder = translator(tiny, tmp_path / "model", family, **saved)
    model, (surprisal, greedy) = store.language_model(folder + suffix, language), plainly(folder, source, target)
    np.testing.assert_allclose(
        store.surprisal(model, [SOURCE], [TARGET])["token_surprisal"][0], surprisal[:-1], atol=1e-4
    )
    assert store.label_logprobs(model, [SOURCE], [TARGET]).item() == pytest.approx(-surprisal.sum().item(), abs=1e-3)
    settings = Sampling(1, decoding=Decoding(top_k=1), max_new_tokens=6)
    assert store.samples(model, [SOURCE], settings)[0]["text"].item() == greedy
    shutil.rmtree(folder)
    assert FeatureStore(store.path).model(model.name) == FeatureStore(store.path).model(model.id) == model


def test_a_translator_with_no_target_or_an_unknown_one_is_refused(store, tiny, tmp_path):
    folder = translator(tiny, tmp_path / "model")
    with pytest.raises(ModelError, match=r"needs a target language.*NAME#de"):
        store.surprisal(store.model(folder), [SOURCE], [TARGET])
    with pytest.raises(BadInput, match=r"no language 'ja'.*deu_Latn"):
        store.model(f"{folder}#ja")
    with pytest.raises(ModelError, match="takes no #SOURCE:TARGET"):
        store.model(f"{tiny('t5')}#de")
    assert store.model(f"{folder}#de") == store.model(f"{folder}#en:deu_Latn") != store.model(f"{folder}#fr")
    assert store.language_model(tiny("t5"), "de") == store.model(tiny("t5"))
