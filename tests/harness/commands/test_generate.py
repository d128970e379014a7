from tilefuzz import expect, parse


def test_generate_prints_a_valid_case_that_the_seed_decides(tilefuzz):
    first, again, other = (tilefuzz("generate", "--family", "mixed", "--seed", n).stdout for n in (1, 1, 2))
    assert first == again != other
    assert len(expect(parse(first))) >= 3
