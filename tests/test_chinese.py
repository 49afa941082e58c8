import pytest
from hypothesis import given
from hypothesis import strategies as st

from transcribe.chinese import OneScript
from transcribe.languages import script_of
from transcribe.results import Segment, Update, Word, text_of

PAIRS = [
    ("因为皇后在里面吃面。后来头发很干净。", "因為皇后在裡面吃麵。後來頭髮很乾淨。"),
    ("他看着这本著名的书。问乾隆是什么人", "他看著這本著名的書。問乾隆是什麼人"),
    ("这个软件的内存和网络 is OK", "這個軟件的內存和網絡 is OK"),
    ("这个软体的记忆体和网路", "這個軟體的記憶體和網路"),
]


def segment(text, language="zh", words=()):
    return Segment(0, 1, text, language, 1, words=tuple(Word(0, 1, word, 1) for word in words))


def convert(script, *texts):
    one_script = OneScript(script)
    return [one_script(segment(text)).text for text in texts]


@pytest.mark.parametrize(
    ("script", "tags"),
    [
        ("Hans", "zh-CN zh_sg ZH-HANS zh-Hans-TW yue-CN yue-Hans-HK"),
        ("Hant", "zh-TW zh_hk zh-MO zh-Hant zh-Hant-CN yue-HK"),
        (None, "zh yue Chinese auto zh-US en-HK ja-Hant tw"),
    ],
)
def test_a_tag_names_a_script(script, tags):
    assert {script_of(tag) for tag in tags.split()} == {script}


@pytest.mark.parametrize(("simplified", "traditional"), PAIRS)
def test_characters_change_and_vocabulary_does_not(simplified, traditional):
    assert convert("Hant", simplified, traditional) == [traditional] * 2
    assert convert("Hans", traditional, simplified) == [simplified] * 2


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("Hant", "台北"),
        ("Hant", "這位里長姓范。住在台中后里。不干我的事"),
        ("Hant", "他爲了秘密在裏面看着一群人"),
        ("Hant", "你食晒未呀。等我揾吓"),
        ("Hans", "著"),
        ("Hans", "这个乾卦是谁著的"),
    ],
)
def test_text_in_the_target_script_is_left_alone(script, text):
    assert convert(script, text) == [text]


def test_mixed_text_comes_out_in_one_script():
    assert convert("Hant", "這個問題在台北说過") == ["這個問題在台北說過"]
    assert convert("Hans", "這個問題說什么") == ["这个问题说什么"]


def test_text_that_fits_both_scripts_is_read_like_the_text_before_it():
    assert convert("Hant", "我们走", "后面", "我們走", "台北") == ["我們走", "後面", "我們走", "台北"]


def test_the_first_text_that_shows_a_script_settles_it():
    assert convert(None, "你好", "我們", "他们") == ["你好", "我們", "他們"]
    assert convert(None, "OK", "他们", "我們") == ["OK", "他们", "我们"]


def test_japanese_neither_changes_nor_settles_the_script():
    one_script, japanese = OneScript(None), segment("東京の図書館", "ja")
    assert [one_script(s).text for s in (japanese, segment("他们"), segment("佢哋講", "yue"))][2] == "佢哋讲"
    assert one_script(japanese) is japanese


def test_words_are_converted_in_context():
    converted = OneScript("Hant")(segment("头发 发现", words="头发发现"))
    assert [word.text for word in converted.words] == list("頭髮發現")


def test_an_update_stays_an_update():
    assert OneScript("Hant")(Update(0, 1, "他们", "zh", 1, final=True)) == Update(0, 1, "他們", "zh", 1, final=True)


WORDS = st.lists(st.text("".join(text for pair in PAIRS for text in pair).replace(" ", ""), min_size=1, max_size=3))


@given(WORDS, st.sampled_from(["Hans", "Hant", None]))
def test_the_words_still_make_up_the_text(words, script):
    converted = OneScript(script)(segment("".join(words), words=words))
    assert "".join(word.text for word in converted.words) == converted.text == text_of(converted, 0, len(words))
    assert convert(script, converted.text) == [converted.text]


def test_opencc_is_not_loaded_for_other_languages(python):
    code = (
        "import sys; from transcribe.chinese import OneScript, Segment;"
        "OneScript('Hant')(Segment(0, 1, 'Hello', 'en', 1)); print([m for m in sys.modules if 'opencc' in m])"
    )
    assert python("-c", code).stdout.strip() == "[]"
