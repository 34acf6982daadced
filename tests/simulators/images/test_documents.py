import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbilens.simulators.documents import MAX_BYTES, MAX_VALUES, parse_yaml, read_yaml


def read(tmp_path, content):
    path = tmp_path / "settings.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_yaml(path)


def test_numbers_are_read_as_people_mean_them(tmp_path):
    text = "a: 1e-3\nb: 010\nc: 12:06:29\nd: 2.\ne: 50_000\nf: 2024-01-02\ng: -.5\nh: off"
    assert read(tmp_path, text) == {
        "a": 0.001, "b": 10, "c": "12:06:29", "d": 2.0, "e": 50000, "f": "2024-01-02",
        "g": -0.5, "h": False,
    }  # fmt: skip


def test_aliases_and_merges_work(tmp_path):
    document = read(tmp_path, "a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}")
    assert document["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_are_read(tmp_path, encoding):
    assert read(tmp_path, "a: θ\r\nb: 2\r\n".encode(encoding)) == {"a": "θ", "b": 2}


ALIAS_BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is already set on line 1"),
        ("a:\n\tb: 1", "line 2.*spaces, not tabs"),
        ("a: !!python/object/apply:os.getcwd []", "line 1"),
        ("a: !!int x", "does not fit"),
        ("a: " + "[" * 500 + "]" * 500, "levels deep"),
        ("a: &a [*a]", "fewer aliases"),
        (ALIAS_BOMB, "fewer aliases"),
        ("a: [" + "1," * MAX_VALUES + "]", "over 20,000 values"),
        ("a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(999)), "aliases"),
        ("#" * (MAX_BYTES + 1), "too large"),
        (b"a: \xe9\xff", "UTF-8"),
        ("", "key: value"),
        ("- 1", "key: value"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused_by_name(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"settings.yaml.*{message}"):
        read(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"absent\.yaml: cannot be read"):
        read_yaml(tmp_path / "absent.yaml")


def test_a_long_word_that_starts_as_a_number_is_text(tmp_path):
    word = "1" * (MAX_BYTES - 10) + "x"
    assert read(tmp_path, f"a: {word}") == {"a": word}


NAMES = st.text("ab1_ -:#.", max_size=5)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | NAMES


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(NAMES, v), max_leaves=10))
def test_json_means_the_same_as_yaml(value):
    assert parse_yaml(json.dumps(value).encode(), "text") == value


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*"a1[]{},\n\t'?", ": ", "- ", "&x ", "*x", "<<: ", "!!float "])))
def test_any_text_is_read_or_refused_by_name(pieces):
    try:
        parse_yaml("".join(pieces).encode(), "mine.yaml")
    except ValueError as error:
        assert str(error).startswith("mine.yaml")
