def test_doctor_lists_the_faults_and_catches_one(tilefuzz):
    (report,) = tilefuzz("doctor", "--json").json
    assert len(report["faults"]) == 12
    assert report["proof"]["works"]
    assert report["devices"]["emulator"]["works"]


def test_doctor_takes_a_targets_options(in_process, faulty):
    assert in_process("doctor", "--json", *faulty("none")).json[0]["targets"]["faulty"]["works"]
