from benchmarks.fixes.sample import FOLDER, Fix, read_fixes
from tilefuzz import expect

FIXES = read_fixes()


def test_each_fix_on_a_valid_program_has_a_case_or_a_reason():
    assert len({fix.pull for fix in FIXES}) == 40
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
