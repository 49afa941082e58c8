"""Language codes and their English names."""

import re

from transcribe.errors import OptionError

# In the order of Whisper's language tokens.
NAMES = {
    "en": "English", "zh": "Chinese", "de": "German", "es": "Spanish", "ru": "Russian", "ko": "Korean",
    "fr": "French", "ja": "Japanese", "pt": "Portuguese", "tr": "Turkish", "pl": "Polish", "ca": "Catalan",
    "nl": "Dutch", "ar": "Arabic", "sv": "Swedish", "it": "Italian", "id": "Indonesian", "hi": "Hindi",
    "fi": "Finnish", "vi": "Vietnamese", "he": "Hebrew", "uk": "Ukrainian", "el": "Greek", "ms": "Malay",
    "cs": "Czech", "ro": "Romanian", "da": "Danish", "hu": "Hungarian", "ta": "Tamil", "no": "Norwegian",
    "th": "Thai", "ur": "Urdu", "hr": "Croatian", "bg": "Bulgarian", "lt": "Lithuanian", "la": "Latin",
    "mi": "Maori", "ml": "Malayalam", "cy": "Welsh", "sk": "Slovak", "te": "Telugu", "fa": "Persian",
    "lv": "Latvian", "bn": "Bengali", "sr": "Serbian", "az": "Azerbaijani", "sl": "Slovenian", "kn": "Kannada",
    "et": "Estonian", "mk": "Macedonian", "br": "Breton", "eu": "Basque", "is": "Icelandic", "hy": "Armenian",
    "ne": "Nepali", "mn": "Mongolian", "bs": "Bosnian", "kk": "Kazakh", "sq": "Albanian", "sw": "Swahili",
    "gl": "Galician", "mr": "Marathi", "pa": "Punjabi", "si": "Sinhala", "km": "Khmer", "sn": "Shona",
    "yo": "Yoruba", "so": "Somali", "af": "Afrikaans", "oc": "Occitan", "ka": "Georgian", "be": "Belarusian",
    "tg": "Tajik", "sd": "Sindhi", "gu": "Gujarati", "am": "Amharic", "yi": "Yiddish", "lo": "Lao", "uz": "Uzbek",
    "fo": "Faroese", "ht": "Haitian Creole", "ps": "Pashto", "tk": "Turkmen", "nn": "Nynorsk", "mt": "Maltese",
    "sa": "Sanskrit", "lb": "Luxembourgish", "my": "Burmese", "bo": "Tibetan", "tl": "Tagalog", "mg": "Malagasy",
    "as": "Assamese", "tt": "Tatar", "haw": "Hawaiian", "ln": "Lingala", "ha": "Hausa", "ba": "Bashkir",
    "jw": "Javanese", "su": "Sundanese", "yue": "Cantonese",
}  # fmt: skip

OTHER_NAMES = {
    "castilian": "es", "farsi": "fa", "fil": "tl", "filipino": "tl", "flemish": "nl", "haitian": "ht", "iw": "he",
    "jv": "jw", "letzeburgesch": "lb", "mandarin": "zh", "moldavian": "ro", "moldovan": "ro", "myanmar": "my",
    "nb": "no", "panjabi": "pa", "pushto": "ps", "sinhalese": "si", "valencian": "ca",
}  # fmt: skip

CODES = {name.lower(): code for code, name in NAMES.items()} | OTHER_NAMES

CHINESE = "zh", "yue"
# A script comes before a region, as it does in a tag.
_SCRIPTS = {"hans": "Hans", "hant": "Hant", "cn": "Hans", "sg": "Hans", "tw": "Hant", "hk": "Hant", "mo": "Hant"}

# Thai, Lao, Tibetan, Burmese, Khmer, and the scripts and punctuation of Chinese and Japanese.
_UNSPACED = re.compile(
    r"[\u0e00-\u109f\u1780-\u17ff\u2e80-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff]"
)


def is_unspaced(character: str) -> bool:
    """Whether it is from a script that puts no spaces between words."""
    return bool(_UNSPACED.match(character))


def needs_space(before: str, after: str) -> bool:
    """Whether a space belongs between two texts, neither of them empty."""
    return not (is_unspaced(before[-1]) and is_unspaced(after[0]))


def language_code(text: str) -> str | None:
    """The code for a code, a tag such as pt-BR, or a name, in any case. "auto" gives None.

    Other text comes back in lower case: whether it is a language is for the model to say.
    """
    if not isinstance(text, str):
        raise OptionError(f"a language is a code or a name, not {text!r}")
    plain = text.strip().lower().replace("_", "-")
    for form in (plain, plain.partition("-")[0]):
        if form in NAMES or form in CODES:
            return CODES.get(form, form)
    return None if plain == "auto" else plain


def script_of(tag: str) -> str | None:
    """The characters that a tag such as zh-TW asks for: "Hans" for simplified, "Hant" for traditional, or None."""
    if language_code(tag) not in CHINESE:
        return None
    subtags = re.split("[-_]", tag.strip().lower())
    return next((script for subtag, script in _SCRIPTS.items() if subtag in subtags), None)
