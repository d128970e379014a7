import sys
from dataclasses import replace

from benchmarks.language.language import Language
from benchmarks.language.usage import Account, Vocabulary, stale_entries, words_in

JSON = Language(
    modules={"json": "", "json.decoder": "decoder."},
    option_classes=("http:HTTPMethod",),
    inert={"JSON*Error": "It is an exception.", "loads gone": "One is used, and one does not exist."},
    unwritten={"dump JSONEncoder": "Nothing writes files."},
    methods={"text": "dumps"},
)
VOCABULARY = Vocabulary.of(JSON, sys.executable)


def words(source: str) -> set[str]:
    return words_in(source, VOCABULARY, JSON.methods)


def test_a_name_that_two_modules_share_counts_once():
    assert VOCABULARY.paths["json.decoder.JSONDecoder"] == "JSONDecoder"
    assert "decoder.JSONDecoder" not in VOCABULARY.names
    assert "GET=" in VOCABULARY.words(())["Options"]


def test_names_are_found_through_any_import_and_never_in_text():
    assert words("import json as j\nj.loads") == {"loads"}
    assert words("from json.decoder import JSONDecoder as D\nD") == {"JSONDecoder"}
    assert words("import json\nloads = 'json.loads'  # json.dump\nother.load") == set()


def test_a_method_counts_for_its_function_with_its_arguments():
    assert words("x.text(indent=1)") == {"dumps", "dumps(obj)", "dumps(indent)"}


def test_only_what_cannot_affect_a_result_leaves_the_denominator():
    names = ["loads", "load", "dump", "JSONEncoder", "JSONDecodeError"]
    account = Account.of(names, {"loads"}, JSON)
    assert account == Account(["loads"], ["JSONDecodeError"], ["dump", "JSONEncoder"], ["load"])
    assert account.share == 1 / 4
    assert stale_entries(JSON, names, {"loads"}) == ["loads", "gone"]


def test_a_seldom_word_may_be_used_and_counts_against_the_share_if_it_is_not():
    language, names = replace(JSON, inert={}, unwritten={}, seldom={"load* gone": "Rare."}), ["loads", "load"]
    assert Account.of(names, {"loads"}, language) == Account(["loads"], [], ["load"], [])
    assert stale_entries(language, names, {"loads"}) == ["gone"]
