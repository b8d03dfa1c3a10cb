import re
from importlib import resources

import pytest

from hushkit.veil.browser.documents import ShellSettings, bundled, extension_code, shell_document
from hushkit.veil.browser.languages import LANGUAGES, choose_language, words

MARKUP = resources.files("hushkit.veil.browser").joinpath("shell/shell.html").read_text()
SCRIPT = "".join(bundled(f"{part}/main.js") for part in ("shell", "forwarding", "remote"))
FOR_PUBLISHERS = {"Blocked", "Save as feedback"}


def test_every_sentence_has_a_translation_and_every_translation_a_use():
    sentences = set(re.findall(r'"([A-Z{][^"\n]* [^"\n]*)"', SCRIPT))
    texts = {text.strip() for text in re.findall(r">([A-Z(][^<>]*)<", MARKUP)}
    assert (sentences | texts) - FOR_PUBLISHERS - {"Veil"} <= words("de").keys()
    assert [text for text in words("de") if f'"{text}"' not in SCRIPT + MARKUP] == [
        text for text in words("de") if text in texts and f'"{text}"' not in SCRIPT + MARKUP
    ]
    for language in LANGUAGES:
        assert all(new.count("{}") == old.count("{}") for old, new in words(language).items())


def test_the_shell_comes_in_one_language():
    body = shell_document(ShellSettings("", 1, "about:blank"), "ar").body.decode()
    body += extension_code("forwarding", "ar") + extension_code("remote", "ar")
    assert '<html lang="ar" dir="rtl">' in body and 'id="translated">' in body
    assert not [english for english in words("ar") if " " in english and english in body]


@pytest.mark.parametrize(
    ("accepted", "language"),
    [
        ("pt-BR,en;q=0.9", "pt"),
        ("sv, en;q=0.8, de;q=0.7", "en"),
        ("de;q=0,fr;q=0.1", "fr"),
        ("", "en"),
    ],
)
def test_the_language_is_the_visitors_first_that_is_known(accepted, language):
    assert choose_language(accepted) == language
