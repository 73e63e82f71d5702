import pytest

from ambiguity_nlu import Template
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.engine.chat_turns import wrapped
from ambiguity_nlu.template import RAW, Chat, text_hash
from tests.plain import assert_close, solo
from tests.tiny_models import byte_tokenizer

TURNS = "{% for message in messages %}{{ message.role }}: {{ message.content }}|{% endfor %}"
SWITCHED = TURNS + "{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}"


def turn(template, chat):
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = template
    return wrapped(tokenizer, ["hi"], chat)[0]


@pytest.mark.parametrize(
    ("template", "chat", "expected"),
    [
        (SWITCHED, Chat(), "user: hi|<think></think>"),
        (SWITCHED, Chat("Be {{ brief }}.", {"enable_thinking": True}), "system: Be {{ brief }}.|user: hi|"),
        (TURNS + "{{ '<think>\n' }}", Chat(), "user: hi|<think>\n\n</think>\n\n"),
        (TURNS + "{{ '<think>\n' }}", Chat(options={"enable_thinking": True}), "user: hi|<think>\n"),
        (TURNS + "{{ effort }}", Chat(options={"effort": "low"}), "user: hi|low"),
    ],
)
def test_the_answer_comes_next_unless_thinking_is_asked_for(template, chat, expected):
    assert turn(template, chat) == expected


@pytest.mark.parametrize(
    ("template", "chat", "message"),
    [
        (TURNS, Chat(options={"efort": 1}), "no option 'efort'"),
        ("{{ raise_exception('System role not supported') }}", Chat("x"), "System role not supported"),
        ("{{ messages[-1].content }}", Chat("Be brief."), "drops a system prompt"),
    ],
)
def test_what_a_template_cannot_take_is_refused(template, chat, message):
    with pytest.raises(BadInput, match=message):
        turn(template, chat)


def test_settings_are_in_the_templates_hash_and_their_absence_changes_none():
    assert [RAW.hash, RAW.in_chat(Chat()).hash] == [text_hash(f"{kind}\n{{prompt}}") for kind in ("plain", "chat")]
    chats = [True, Chat("a"), Chat("b"), Chat(options={"x": 1, "y": 2}), Chat(options={"y": 2, "x": 1})]
    templates = [RAW.in_chat(chat) for chat in chats]
    assert len({each.hash for each in templates}) == len({each.name for each in templates}) == 4
    assert [Template.of(each.row()) for each in templates] == templates


def test_the_command_line_gives_a_system_prompt_and_options(ambi, store, tiny, tmp_path):
    (tmp_path / "p.txt").write_text("hi\n")
    settings = ["--system", "Be brief.", "--chat-option", "enable_thinking=False"]
    assert ambi("extract", tmp_path / "p.txt", "--model", tiny("llama"), *settings).exit_code == 0
    template = RAW.in_chat(Chat("Be brief.", {"enable_thinking": False}))
    ids = byte_tokenizer()("<s>[system] Be brief.</s>[user] hi</s>[assistant] ").input_ids
    assert_close(store.activations(["hi"], tiny("llama"), template=template), solo(tiny("llama"), [ids]))
    assert store.counts.computed == 0
    assert store.dataset("p") is not None
