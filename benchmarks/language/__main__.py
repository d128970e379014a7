"""Which of a language's names, keywords and options a campaign's sources use. Nothing is compiled.

The exit status is 1 if the target's table of exceptions lacks a word, or has an entry too many.
"""

import argparse
import importlib
import sys
from collections import Counter
from contextlib import closing
from itertools import chain

from benchmarks.language.language import Language
from benchmarks.language.usage import Account, Vocabulary, matching, stale_entries, words_in
from benchmarks.running import print_table
from tilefuzz import Settings
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.targets.registry import target_class

# A word that fewer cases have may be missing from a campaign with another seed.
RARE = 3


def count_words(
    settings: Settings, language: Language, vocabulary: Vocabulary, seed: int, cases: int
) -> Counter[str]:
    """Count the cases of a campaign that use each word."""
    kind, counts = target_class(settings.target), Counter[str]()
    draw = Draw(seed, chosen_families((), kind))
    with closing(kind(settings)) as target:
        for index in range(cases):
            case = draw.case(index, kind)[1]
            counts.update(words_in(target.source(case), vocabulary, language.methods))
            counts.update({f"{option}=" for option in language.options_of(target, case)})
    return counts


def report(language: Language, vocabulary: Vocabulary, counts: Counter[str]) -> bool:
    """Print the shares and the exceptions, and tell whether the table is right."""
    kinds = vocabulary.words(counts)
    accounts = {kind: Account.of(words, counts, language) for kind, words in kinds.items()}
    header = ["", "Used", "Cannot affect a result", "Not written", "Unexplained", "Share"]
    print_table(header, ([k, *map(len, vars(a).values()), f"{a.share:.1%}"] for k, a in accounts.items()))
    words = [word for each in kinds.values() for word in each]
    unused = [word for word in words if word not in counts]
    tables = {
        "Cannot affect a result": language.inert,
        "Not written": language.unwritten,
        "Written, but missed by this campaign": language.seldom,
    }
    for title, table in tables.items():
        found = ((chain(*matching({key: why}, unused).values()), why) for key, why in table.items())
        rows = ([" ".join(each), why] for each, why in found)
        print_table([title, "Because"], (row for row in rows if row[0]))
    unexplained = [word for account in accounts.values() for word in account.unexplained]
    stale = stale_entries(language, list(chain(*vocabulary.words(vocabulary.names).values())), counts)
    lists = {
        f"Used by fewer than {RARE} cases": [word for word in words if 0 < counts[word] < RARE],
        "Neither used nor in the table": unexplained,
        "In the table, but used or not in the language": stale,
    }
    for title, listed in lists.items():
        print(f"{title}: {' '.join(listed) or 'none'}")
    return not (unexplained or stale)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", metavar="TARGET[=PYTHON]")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2028)
    args = parser.parse_args()
    name, _, python = args.target.partition("=")
    language = importlib.import_module(f"benchmarks.language.tables.{name}").LANGUAGE
    vocabulary = Vocabulary.of(language, python or sys.executable)
    counts = count_words(
        Settings(name, python or None, "emulator"), language, vocabulary, args.seed, args.cases
    )
    sys.exit(not report(language, vocabulary, counts))
