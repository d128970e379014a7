from tilefuzz.harness.running.compiling import nvrtc_flags, pin_lines, split_includes


def test_the_includes_end_before_a_condition_that_holds_code():
    includes = "#include <a.h>\n#ifdef X\n#define Z\n#include <b.h>\n#endif\n"
    rest = "#if Y\n#include <c.h>\nint y;\n#endif\n"
    assert split_includes(includes + rest) == (includes, rest)


def test_all_lines_after_a_directive_get_its_number_but_a_continued_line_stays_whole():
    mark = '#line 7 "a.py"\n'
    assert pin_lines(f"a;\n{mark}b;\nc \\\nd;\n") == f"a;\n{mark}b;\n{mark}c \\\nd;\n"


def test_only_the_flags_that_nvrtc_knows_are_kept():
    flags = ["-O3", "-D", "A=1", "-DB", "--expt-relaxed-constexpr", "--use_fast_math", "-Xcompiler", "-fPIC"]
    assert nvrtc_flags(flags) == ["-DA=1", "-DB", "--use_fast_math"]
