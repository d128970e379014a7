def test_no_two_modules_import_each_other_even_for_types():
    # It comes with import-linter, which the tox environments lack though they collect this file.
    import grimp

    graph = grimp.build_graph("tilefuzz", exclude_type_checking_imports=False, cache_dir=None)
    imports = {
        (one, other) for one in graph.modules for other in graph.find_modules_directly_imported_by(one)
    }
    # The command line imports this one only for a type.
    assert ("tilefuzz.harness.commands.cli", "tilefuzz.targets.target") in imports
    assert sorted((one, other) for one, other in imports if one < other and (other, one) in imports) == []
