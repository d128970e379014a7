from itertools import islice

from tilefuzz.harness.campaign.runs import Series


def test_a_series_gives_only_the_gaps():
    series = Series({})
    for done in (range(8, 12), range(3), range(3, 5)):
        series.add("build", done)
    assert series.done == {"build": [[0, 5], [8, 12]]}
    assert list(series.batches("build", 2, 15)) == [range(5, 7), range(7, 8), range(12, 14), range(14, 15)]
    assert list(islice(series.batches("another", 4, float("inf")), 2)) == [range(4), range(4, 8)]
    assert series.count("build", 10) == 7
