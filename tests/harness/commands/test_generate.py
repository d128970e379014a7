from tilefuzz import expect, parse


def test_generate_prints_a_valid_case_that_the_seed_decides(tilefuzz, in_process):
    first = tilefuzz("generate", "--family", "mixed", "--seed", 1).stdout
    again, other = (in_process("generate", "--family", "mixed", "--seed", n).stdout for n in (1, 2))
    assert first == again != other
    assert len(expect(parse(first))) >= 3
