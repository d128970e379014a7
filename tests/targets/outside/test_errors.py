from tilefuzz.harness.checking.signature import normalised
from tilefuzz.ir.parser import parse
from tilefuzz.targets.outside.errors import fault_of


def test_the_message_and_not_the_class_makes_a_refusal():
    refusals = ["no longer exists"]
    meant = {"kind": "ValueError", "message": "The loop no longer exists in the IRModule"}
    assert fault_of(meant, refusals).verdict == "refused"
    assert (
        fault_of({"kind": "ValueError", "message": "Check failed: (x)"}, refusals).verdict == "internal-error"
    )


def test_a_message_loses_times_paths_and_addresses():
    message = "[12:00:01] /build/tvm/src/x.cc:71: no entry for 0x55d0c0ffee00\nthe whole program"
    assert fault_of({"kind": "InternalError", "message": message}, []).message == (
        "InternalError: no entry for ADDRESS"
    )


def test_a_reason_on_the_second_line_is_kept_and_tells_errors_apart():
    reasons = [
        "Invalid operand types for FCmp instruction",
        "Both operands to ICmp instruction are not of the same type!",
        "Both operands to FCmp instruction are not of the same type!",
        "zext source and destination must both be a vector or neither",
        "sext source and destination must both be a vector or neither",
    ]
    text = "LLVM module verification failed with the following errors: \n{}\n  %3 = fcmp oeq i1 %1, %2\n"
    messages = [fault_of({"kind": "InternalError", "message": text.format(r)}, []).message for r in reasons]
    assert messages == [f"InternalError: LLVM module verification failed: {reason}" for reason in reasons]
    case = parse("def kernel(A: i32[1]):\n    A[0] = 1")
    assert len({normalised(message, case) for message in messages}) == len(reasons)


def test_advice_between_an_error_and_its_reason_is_left_out():
    message = (
        "error: Program is not well-formed. If this is deliberate, consider setting check_well_formed.\n\n"
        "Traceback: TIR is ill-formed: buffer R is used\n --> <case>:3"
    )
    assert fault_of({"kind": "DiagnosticError", "message": message}, []).message == (
        "DiagnosticError: error: Program is not well-formed: TIR is ill-formed: buffer R is used"
    )


def test_a_layout_in_a_message_leaves_room_for_its_reason():
    layout = f"Layout(({'T.int64(2), ' * 30}1) -> (2, 48), transform: (_i) -> (_i // 48, _i % 48))"
    error = {"kind": "InternalError", "message": f'Layout {layout} has errors: ("Indices overlap.",)'}
    assert fault_of(error, []).message.startswith("InternalError: Layout has errors: Indices overlap.")
