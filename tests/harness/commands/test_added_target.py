"""A target that another package adds."""

from tests.examples import documented


def test_the_documented_target_can_be_added_and_is_blamed_for_a_mistake(
    tilefuzz, in_process, install_target, write_case
):
    example = documented("targets.md", "class DoublingTarget")
    install_target("doubling", "doubling:DoublingTarget", example)
    (summary,) = in_process("fuzz", "--target", "doubling", "--cases", 16, "--seed", 1, "--json").json
    assert (summary["target"], summary["checked"]) == ("doubling", 16)
    write_case(example.replace("value + value", "value"), ".site/doubling.py")
    case = write_case("def kernel(A: i32[4]): A[0] = A[2] * 2")
    assert (
        "wrong-value in double-by-adding" in tilefuzz("check", case, "--target", "doubling", status=1).stdout
    )
