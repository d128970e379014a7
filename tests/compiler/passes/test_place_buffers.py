from tests.compiler.lowering.checks import assert_lowers


def test_buffers_move_to_where_their_users_can_reach_them_and_they_fit():
    before = """
    def kernel(A: i32[1]):
        for b in grid(2):
            Together = alloc(i32[4])
            for t in threads(4):
                Own = alloc(i32[2], "shared")
                Small = alloc(i32[2])
                Large = alloc(i32[100000])
                Together[t] = Own[1] + Small[1] + Large[1]
    """
    after = """
    def kernel(A: i32[1]):
        Large = alloc(i32[800000], "global")
        for b in grid(2):
            Together = alloc(i32[4], "shared")
            Own = alloc(i32[8], "shared")
            for t in threads(4):
                Small = alloc(i32[2])
                Together[t] = Own[t * 2 + 1] + Small[1] + Large[t * 100000 + b * 400000 + 1]
    """
    assert_lowers("place-buffers", before, after)
