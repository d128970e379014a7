from textwrap import dedent

from tilefuzz.targets.triton.tidy import tidied, without_unused


def test_ranges_are_made_once_and_needless_names_go():
    written = """\
        @triton.jit
        def kernel(A, r4):
            for tile in range(0, 2):
                pid = tile
                j = pid
                offsets = tl.arange(0, 4)
                offsets_1 = tile + tl.arange(0, 4)
                loaded = tl.load(A + offsets_1, cache_modifier=".ca")
                x = loaded
                offsets_2 = tl.arange(0, 4)
                tl.store(r4 + offsets + offsets_2, x)"""
    tidy = """\
        @triton.jit
        def kernel(A, r4):
            r4_1 = tl.arange(0, 4)
            for tile in range(0, 2):
                offsets = tile + r4_1
                x = tl.load(A + offsets, cache_modifier=".ca")
                tl.store(r4 + r4_1 + r4_1, x)"""
    assert tidied(dedent(written)) == dedent(tidy)


def test_a_load_is_named_after_its_buffer_unless_that_name_is_taken():
    text = "def kernel(A, B_desc, a):\n    {0} = tl.load(A)\n    {1} = B_desc.load([a])\n    f({0}, {1})"
    assert tidied(text.format("loaded", "loaded_1")) == text.format("a_1", "b")


def test_no_name_becomes_a_keyword():
    text = "def kernel(A):\n    in_1 = tl.load(A)\n    tl.store(A, in_1)"
    assert tidied(text) == text


def test_a_copy_of_a_variable_that_changes_later_stays():
    text = "def kernel(A):\n    x = 1\n    old = x\n    x = 2\n    tl.store(A, old + x)"
    assert tidied(text) == text


def test_only_the_kernel_loses_its_unused_parameters():
    text = "def f(a, b):\n    return a\n\n\ndef kernel({}):\n    D.store([0], f(n, n))"
    assert without_unused(text.format("A, n: tl.uint32, D")) == (text.format("n: tl.uint32, D"), [1, 2])
