from benchmarks.fixes.__main__ import shares
from benchmarks.fixes.sample import FOLDER, SAMPLES, Fix, read_fixes
from tilefuzz import expect

FIXES = [fix for sample in SAMPLES for fix in read_fixes(sample)]


def test_the_samples_have_forty_fixes_each_and_share_none():
    assert [len(read_fixes(sample)) for sample in SAMPLES] == [40, 40]
    assert len({fix.pull for fix in FIXES}) == 80


def test_each_fix_on_a_valid_program_has_a_case_or_a_reason():
    for fix in FIXES:
        assert bool(fix.case) + bool(fix.miss) == fix.is_on_valid_program, fix.pull
        assert bool(fix.case) == bool(fix.trigger), fix.pull


def test_each_case_is_valid_and_belongs_to_one_fix():
    written = [fix for fix in FIXES if fix.case]
    assert sorted(fix.case for fix in written) == sorted(path.stem for path in FOLDER.glob("cases/*"))
    assert all(expect(fix.read()) for fix in written)


def test_a_source_needs_every_pattern_of_a_trigger():
    fix = Fix(1, "", "", "error", trigger=[r"T\.tan\(", "float16"])
    assert fix.lacking_in('T.tan(T.Cast("float32", x))') == ["float16"]
    assert fix.lacking_in('T.tan(T.Cast("float16", x))') == []


def test_the_pooled_share_weighs_each_fix_on_a_valid_program_alike():
    one, two, three, four = (Fix(pull, "", "", "error") for pull in range(4))
    samples = {"first": [one, Fix(4, "", "", "docs")], "second": [two, three, four]}
    assert shares(samples, [one, two]) == [
        ("first", 2, 1, 1, "100%"),
        ("second", 3, 3, 1, "33%"),
        ("pooled", 5, 4, 2, "50%"),
    ]
