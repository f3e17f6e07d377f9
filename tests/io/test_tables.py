import numpy as np
import pytest
import scipy.io
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spinplan.base.errors import InputError
from spinplan.io.tables.labels import read_concentrations, read_labels
from spinplan.io.tables.numbers import read_numbers, read_table, source_files
from spinplan.io.text import read_json


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def save(text, name="table.csv"):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(folder / name)

    return save


@pytest.mark.parametrize(
    "text", ["1,20.5,40", "1, 20.5, 40,", "1 20.5  40", "[1;20.5;40]", "(1, 20.5, 4e1)", "1;20,5;40", "1 20,5 40"]
)
def test_typed_numbers(text):
    assert read_numbers(text).tolist() == [1, 20.5, 40]
    assert source_files(text) == []


@pytest.mark.parametrize("text", ["[[1,2],[3,4]]", "[1 2; 3 4]", "[1,2;3,4]"])
def test_typed_rows(text):
    assert read_numbers(text).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "text",
    [
        "tsl (s)\n0\n0.01\n0.125\n",
        "\ufeffKnee; protocol 3, left\r\n\r\ntsl [sec]\r\n0\r\n\r\n0,01\r\n0,125\r\n",
        ";tsl_s;\n;0;\n;;\n;0,01;\n;0,125;\n",
        '"tsl (s)"\n"0"\n"0,01"\n"0,125"',
        "tsl\ns\n0\n0.01\n0.125",
        "tsl (s)\nsec\n0\n0.01\n0.125",
        "tsl (s),,\n0,0.01,0.125",
        "# tsl in s\n0 0.01 0.125",
        "tsl (s)\n0,0.01,0.125",
        "tsl (s)\t0\t0,01\t0,125",
        "tsl（s）,remark\n0,first\n0.01,\n0.125,last",
        "scan,tsl (s)\nfirst,0\nsecond,0.01\nthird,0.125",
    ],
)
def test_one_schedule_however_it_is_saved(saved, text):
    table = read_table(saved(text))
    assert (table.values.tolist(), table.columns, table.units) == ([0, 0.01, 0.125], ("tsl",), ("s",))


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), ("\t", ","), (" ", "."), ("  ", ",")])
def test_columns_have_names_and_units(saved, separator, mark):
    text = "ti (ms)|tr\n50@5|1000\n100|1260\n".replace("|", separator).replace("@", mark)
    table = read_table(saved("Inversion recovery\n\n" + text))
    assert (table.columns, table.units) == (("ti", "tr"), ("ms", None))
    assert table.values.tolist() == [[50.5, 1000], [100, 1260]]
    assert table.column(1).tolist() == [1000, 1260]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("12,5\n25,0", "line 1: '12,5' could be one number or two"),
        ("50;1,000;2,500", "'1,000' could be 1000 or 1"),
        ("50\n1.100\n2.500", "line 2: '1.100' could be 1100 or 1.1"),
        ("980\n1.204", "line 2: '1.204' could be 1204 or 1.204"),
        ("500,1,000", "'000'"),
        ("1.5;2,5", "has a comma"),
        ("1O\n20\n30", "line 1: '1O' is not a number"),
        ("NaN\n20\n30", "line 1"),
        ("10\n#N/A\n30", "line 2"),
        ("x,1\n2,3.5\n4,5", "line 1"),
        ("10,,30", "missing"),
        ("1,2,3\n4,5", "line 2"),
        ("ti,tr\n50,5,1000\n60,5,1000", "line 2"),
        ("10 ms\n20 ms", "'ms' is not a number"),
        ("ti,tr\n50 ms,1000\n60 ms,1000", "'50 ms' is not a number"),
        ("tsl,unit\n1,s\n2,s", "'s' is not a number"),
        ("tsl\nabout 1\n20", "line 2"),
        ("1e999", "not a number"),
        ("tsl (s)\nms\n1\n2", "line 2 gives tsl in ms"),
        ("tsl\n", "no numbers"),
        ("1\n2".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_tables_are_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_numbers(saved(text))


def test_one_file_a_channel(tmp_path, saved):
    scipy.io.savemat(tmp_path / "a.mat", {"pyr": np.array([[1], [2]], np.uint8), "other": 1})
    np.save(tmp_path / "b.npy", [3, 4])
    source = f"{tmp_path}/a.mat:pyr,{tmp_path}/b.npy,{saved('5 6', 'c.bval')}"
    assert read_numbers(source).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert [path.name for path in source_files(source)] == ["a.mat", "b.npy", "c.bval"]
    with pytest.raises(InputError, match="same number"):
        read_numbers(f"{source},{saved('1 2 3')}")
    with pytest.raises(InputError, match="does not exist"):
        read_numbers("missing.txt")


@pytest.mark.parametrize(
    "text",
    [
        "1,Femur\n2,Tube 2",
        "Regions\r\n\r\nindex;name\r\n1;Femur\r\n;\r\n2;Tube 2\r\n",
        "name\tindex\tcolor\nFemur\t1\tred\nTube 2\t2\tblue",
        "1 Femur\n2 Tube 2",
        '# ITK-SNAP\n  1  255 0 0  1 1 1  "Femur"\n  2  0 255 0  1 1 1  "Tube 2"',
    ],
)
def test_labels(saved, text):
    assert read_labels(saved(text)) == {1: "Femur", 2: "Tube 2"}


@pytest.mark.parametrize(
    "text",
    [
        "1,0.5\n2,10",
        "label;mM\n1;0,5\n2;10",
        "concentration,name,label\n0.5,a,1\n10,b,2",
        "1 0,5\n2 10",
        "1, 0.5\n2, 10",
    ],
)
def test_concentrations(saved, text):
    assert read_concentrations(saved(text)) == {1: 0.5, 2: 10}


@pytest.mark.parametrize(("text", "message"), [("1,2\n1,3", "twice"), ("1.5,2", "whole"), ("1,0,5\n2,1,5", "one conc")])
def test_doubtful_concentrations_are_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_concentrations(saved(text))


def test_json_limits(saved):
    assert read_json(saved('\ufeff{"a": "' + '[\\"' * 99 + '"}')) == {"a": '["' * 99}
    for text, message in [("[" * 10**6, "nesting"), (" " * 2**25, "bytes"), ("{", "line 1"), ("9" * 9999, "JSON")]:
        with pytest.raises(InputError, match=message):
            read_json(saved(text))


@settings(max_examples=400)
@example("\0.txt")
@example("a" * 5000 + ".txt")
@given(st.text() | st.lists(st.sampled_from([*'0125,,;;\t \n\n."-e[]()#', "name", "ms", "label", "conc"])).map("".join))
def test_any_text_gives_a_result_or_a_clear_error(saved, text):
    path = saved(text)
    readers = [read_numbers, read_labels, read_concentrations, read_json]
    for reader, source in [(read_numbers, text), *((reader, path) for reader in readers)]:
        try:
            result = reader(source)
        except InputError as error:
            assert str(error)
        else:
            assert reader is not read_numbers or (result.size and np.isfinite(result).all())


@given(
    st.lists(st.lists(st.integers(-9999, 9999), min_size=3, max_size=3), min_size=2),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (" ", ","), (" ", ".")]),
)
def test_any_table_reads_back(saved, rows, dialect):
    values = np.array(rows) / 100
    text = "\n".join(dialect[0].join(f"{value:g}".replace(".", dialect[1]) for value in row) for row in values)
    np.testing.assert_array_equal(read_numbers(saved(text)), values)
