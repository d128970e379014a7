import pytest

from tilefuzz.devices.architectures import runs_on, specific

CARDS = (80, 89, 90, 100, 103, 120)


@pytest.mark.parametrize(
    ("arch", "cards"),
    [("sm_89", [89, 90, 100, 103, 120]), ("sm_90a", [90]), ("sm_100f", [100, 103]), ("sm_103f", [103])],
)
def test_a_suffix_narrows_the_cards_that_run_the_code(arch, cards):
    assert [card for card in CARDS if runs_on(arch, card)] == cards


def test_compilers_take_the_specific_variant_from_hopper_on():
    assert list(map(specific, ["sm_89", "sm_90", "sm_90a", "sm_100f"])) == [
        "sm_89",
        "sm_90a",
        "sm_90a",
        "sm_100f",
    ]
