"""C++ identifiers for a case's names."""

import re
import unicodedata

from tilefuzz.ir.build import Names


class Identifiers:
    """Each is plain ASCII and ends in an underscore, unlike every keyword, macro and name of the prelude."""

    def __init__(self) -> None:
        self._names = Names()
        self.given: dict[str, str] = {}

    def of(self, name: str) -> str:
        if name not in self.given:
            self.given[name] = self.fresh(name)
        return self.given[name]

    def fresh(self, hint: str) -> str:
        letters = unicodedata.normalize("NFKD", hint).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[A-Za-z0-9]+", letters))
        return self._names.fresh(stem if stem[:1].isalpha() else f"v{stem}") + "_"
