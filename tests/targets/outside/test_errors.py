from tilefuzz.targets.outside.errors import fault_of


def test_the_message_and_not_the_class_makes_a_refusal():
    refusals = ["Nested parallel loop"]
    meant = {"kind": "InternalError", "message": "Check failed: (x) is false: Nested parallel loop"}
    assert fault_of(meant, refusals).verdict == "refused"
    assert (
        fault_of({"kind": "ValueError", "message": "Check failed: (x)"}, refusals).verdict == "internal-error"
    )


def test_a_message_loses_times_paths_and_addresses():
    message = "[12:00:01] /build/tvm/src/x.cc:71: no entry for 0x55d0c0ffee00\nthe whole program"
    assert fault_of({"kind": "InternalError", "message": message}, []).message == (
        "InternalError: no entry for ADDRESS"
    )
