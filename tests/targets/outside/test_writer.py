import keyword

from tilefuzz.targets.outside.writer import Identifiers


def test_hostile_names_become_distinct_harmless_identifiers():
    names = [
        "int",
        "int_",
        "T",
        "größe",
        "gr_e",
        "if",
        "half",
        "threadIdx",
        "_",
        "__x",
        'a"\nb',
        "",
        "1",
        "main",
    ]
    identifiers = list(map(Identifiers(), names))
    assert len(set(identifiers)) == len(names)
    assert all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in identifiers)
    assert not {"int", "T", "half", "threadIdx", "main"} & set(identifiers)
