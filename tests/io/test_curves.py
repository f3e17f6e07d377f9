import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spinplan as sp
from spinplan.base.errors import InputError
from spinplan.io.tables.curves import is_curve_table, read_curves

ECHOES = {"te": ["te", "EchoTime"]}
FLIPS = {"flip": ["flip", "FlipAngle"], "tr": ["tr", "RepetitionTime"]}
TE = [10, 20.5, 40]
DATA = [[905.5, 819, 670], [410, 333.25, 220]]
DIALECTS = [(",", ".", "\n"), (";", ",", "\r\n"), ("\t", ".", "\r"), ("\t", ",", "\n"), (", ", ".", "\n")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("curves") / "curves.csv"

    def read(text, model=ECHOES, count=None, dialect=DIALECTS[0]):
        """`text` has | between cells, @ for the decimal mark and / between lines."""
        path.write_bytes(text.translate(str.maketrans(dict(zip("|@/", dialect, strict=True)))).encode())
        return read_curves(path, model, count)

    return read


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("title", ["", "\ufeffPhantom 3, left; 21 C//", "# Exported/||/"])
@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("te|A|B/10|905@5|410/20@5|819|333@25/40|670|220/", None),
        ("Echo time [msec]|A|B/10|905@5|410//20@5|819|333@25/40|670|220", "ms"),
        ("Time|A|B/s|a.u.|a.u./10|905@5|410/20@5|819|333@25/40|670|220", "s"),
        ("TE|A|B/ms||/10|905@5|410/20@5|819|333@25/40|670|220", "ms"),
        ("|A|TE_ms|TR|B|note/0|905@5|10|900|410|/1|819|20@5|900|333@25|moved/2|670|40|900|220|", "ms"),
        ("te (ms)|10|20@5|40/A|905@5|819|670/B|410|333@25|220", "ms"),
        ("tube|10|20@5|40/A|905@5|819|670/B|410|333@25|220", None),
        ("|10|20@5|40/A|905@5|819|670/B|410|333@25|220", None),
        ("name|10 ms|20@5 ms|40 ms/A|905@5|819|670/B|410|333@25|220", "ms"),
        ("roi|voxels|TE=10|TE=20@5|TE=40/A|31|905@5|819|670/B|12|410|333@25|220", None),
        ("roi|te_10ms|te_20@5ms|te_40ms/A|905@5|819|670/B|410|333@25|220", "ms"),
        ("tube|te|mean/A|10|905@5/A|20@5|819/A|40|670/B|10|410/B|20@5|333@25/B|40|220", None),
        ("te|what|mean/10|A|905@5/10|B|410/20@5|A|819/20@5|B|333@25/40|A|670/40|B|220", None),
        ("label|TE|s|T2/A|10 20@5  40|905@5 819 670|99/B|10 20@5 40|410 333@25 220|48", None),
        ("tube|10|20@5|40/A|905@5|819|670/B|410|333@25|220/Total|1315@5|1152|890", None),
        ("te|A|B|Sum/10|905@5|410|1315@5/20@5|819|333@25|1152@25/40|670|220|890/Total|2394@5|963@25|3357@75", None),
        ("tube|te|mean/A|10|905@5/A|20@5|819/A|40|670/B|10|410/B|20@5|333@25/B|40|220/Total|141|3357@75", None),
        ("label|TE|s|T2/A|10 20@5 40|905@5 819 670|99/B|10 20@5 40|410 333@25 220|48/Total|||147", None),
    ],
)
def test_every_layout_gives_the_same_curves(read, text, unit, title, dialect):
    curves = read(title + text, dialect=dialect)
    assert (curves.data.tolist(), curves.names) == (DATA, ("A", "B"))
    assert {name: values.tolist() for name, values in curves.settings.items()} == {"te": TE}
    assert curves.units == ({"te": unit} if unit else {})


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("# te A B/10 905.5 410/20.5 819 333.25/40 670 220", ("A", "B")),
        ("te|1|2/10|905@5|410/20@5|819|333@25/40|670|220", ("1", "2")),
        ("te|10|20@5|40/1|905@5|819|670/2|410|333@25|220", ("1", "2")),
        ("label|10|20@5|40/4|905@5|819|670/9|410|333@25|220", ("4", "9")),
        ("mM|te|s/0@5|10|905@5/0@5|20@5|819/0@5|40|670/2|10|410/2|20@5|333@25/2|40|220", ("0.5", "2")),
        ("roi|10|20@5|40/Medial|905@5|819|670/Total|410|333@25|220", ("Medial", "Total")),
        ("te|A mean|A SD|B|B std. dev/10|905@5|9|410|8/20@5|819|7|333@25|6/40|670|5|220|4", ("A mean", "B")),
        ("te|Area1|Mean1|Area2|Mean2/10|50|905@5|60|410/20@5|50|819|60|333@25/40|50|670|60|220", ("Mean1", "Mean2")),
        ("te|SD|Area/10|905@5|410/20@5|819|333@25/40|670|220", ("SD", "Area")),
        ("te|A|A/10|905@5|410/20@5|819|333@25/40|670|220", ("A (1)", "A (2)")),
        ("te|0@5 mM|2 mM/10|905@5|410/20@5|819|333@25/40|670|220", ("0.5 mM", "2 mM")),
        ("te|10|20@5|40/0@5 mM|905@5|819|670/2 mM|410|333@25|220", ("0.5 mM", "2 mM")),
    ],
)
def test_curves_may_be_named_by_numbers(read, text, names):
    curves = read(text)
    assert (curves.data.tolist(), curves.names, curves.settings["te"].tolist()) == (DATA, names, TE)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("905@5|819|670/410|333@25|220", ("curve 1", "curve 2")),
        ("905@5|410/819|333@25/670|220", ("curve 1", "curve 2")),
        ("A|905@5|819|670/B|410|333@25|220", ("A", "B")),
        ("echo|A|B/1|905@5|410/2|819|333@25/3|670|220", ("A", "B")),
        ("name|TE1|TE2|TE3/A|905@5|819|670/B|410|333@25|220", ("A", "B")),
        ("name|first|second|third/A|905@5|819|670/B|410|333@25|220", ("A", "B")),
        ("|0|1|2/0|905@5|819|670/1|410|333@25|220", ("curve 1", "curve 2")),
        ("|0|1/0|905@5|410/1|819|333@25/2|670|220", ("0", "1")),
    ],
)
def test_signals_alone_need_a_schedule(read, text, names):
    curves = read(text, count=3, dialect=DIALECTS[1])
    assert (curves.data.tolist(), curves.names, curves.settings) == (DATA, names, {})
    with pytest.raises(InputError, match="at which te"):
        read(text, dialect=DIALECTS[1])


@pytest.mark.parametrize(
    "text",
    [
        "FA (°)|TR (s)|WM/2|0@005|367/5|0@005|605/12|0@005|458",
        "FA (°)|2|5|12/TR (s)|0@005|0@005|0@005/WM|367|605|458",
        "tissue|TR (s)|2°|5°|12°/WM|0@005|367|605|458",
        'label|flip angle (deg)|TR_s|signal/WM|"[2, 5, 12]"|0@005|"[367, 605, 458]"',
    ],
)
def test_a_second_setting(read, text):
    curves = read(text, FLIPS)
    assert (curves.data.tolist(), curves.names, curves.units) == (
        [[367, 605, 458]],
        ("WM",),
        {"flip": "deg", "tr": "s"},
    )
    assert (curves.settings["flip"].tolist(), curves.settings["tr"].tolist()) == ([2, 5, 12], [0.005] * 3)


def test_imagej_measurements_give_one_curve_a_region(read):
    rows = ["1|liver|50|905|12|10", "2|liver|50|819|11|20", "3|spleen|60|410|9|10", "4|spleen|60|333|8|20"]
    curves = read("/".join([" |Label|Area|Mean|StdDev|TE", *rows]))
    assert (curves.names, curves.data.tolist()) == (("liver", "spleen"), [[905, 819], [410, 333]])


@pytest.mark.parametrize("text", ["0.01 905\n0.02 819\n0.04 670", "10,20,40\n905,819,670"])
def test_a_schedule_without_a_heading_is_no_curve(tmp_path, text):
    (tmp_path / "curve.txt").write_text(text)
    assert sp.read("t2", tmp_path / "curve.txt", settings={"te": [10, 20, 40]}).data.tolist() == [[905, 819, 670]]


def test_lettered_tubes_are_no_b_values(read):
    curves = read("b|A|B|T/0|9|8|7/500|6|5|4", {"b": ["DiffusionBValue"]})
    assert (curves.names, curves.settings["b"].tolist()) == (("A", "B", "T"), [0, 500])
    assert read("roi|b0|b500/A|9|6", {"b": ["DiffusionBValue"]}).settings["b"].tolist() == [0, 500]


def test_curves_with_their_own_repetition_times_are_refused(read):
    with pytest.raises(InputError, match="do not share their values of tr"):
        read("name|TR|low|high/A|5|367|605/B|7|410|700", FLIPS, count=2)


@pytest.mark.parametrize("dialect", DIALECTS[:2])
def test_three_decimals_are_no_thousands(read, dialect):
    assert read("te|A/10|904@837/20|818@730", dialect=dialect).data.tolist() == [[904.837, 818.73]]


@pytest.mark.parametrize(
    ("text", "count", "cause"),
    [
        ("9|8|7/6|5|4/3|2|1", 3, "rows or its columns"),
        ("9|8|7/6|5|4", 4, "2 rows of 3 signals"),
        ("te|A/10|9/20|8", 3, "schedule has 3"),
        ("TI|A/10|9/20|8", 2, "TI, which is not a setting"),
        ("TI|10|20/A|9|8", None, "TI, which is not a setting"),
        ("name|TI 10|TI 20/A|9|8", None, "at which te"),
        ("te|5|7/10|9|8/20|6|5", None, "first row or the first column"),
        ("name|10|20|4O/A|9|8|7", None, "'4O' is not a value"),
        ("name|n.a|NaN|20|40/A|1|9|8|7", None, "'NaN' is not a value"),
        ("name|10||40/A|9|8|7", None, "'' is not a value"),
        ("te|A|te|B/10|9|15|8/20|8|25|7", None, "te twice"),
        ("tube|te|s/A|10|9/A|20|8/B|10|9/B|30|7", None, "do not share"),
        ("tube|te|s/A|10|9/A|20|8/B|10|9", None, "do not share"),
        ("roi|te|s/Liver|10|9/Liver|20|8/liver|30|7", None, "as 'Liver' and 'liver' show"),
        ("label|te|s/A|10 20 30|9 8 7/B|10 20 40|9 8 7", None, "do not share"),
        ("label|te|s/A|10 20 30|9 8 7/B|10 20 30|9 8", None, "line 3 has a list of 2"),
        ("te|A|B/10|9|/20|8|7", None, "line 2: a value is missing"),
        ("te|A|B/|9|8/20|8|7/30|7|6", None, "line 2: a value is missing"),
        ("te|A|B/10|9|NaN/20|8|7", None, "line 2: 'NaN'"),
        ("te|A/10|1.204/20|980", None, "could be 1204"),
        ("te|A/10|1 204/20|980", None, "'1 204' is not a number"),
        ("te Tube 1 Tube 2/10 9 8/20 8 7/30 7 6", 3, "line"),
        ("te Left knee Right knee/10 9 8/20 8 7", 2, "a name for each"),
        ("te/10/20", None, "no column of signals"),
        ("te|A", None, "no numbers"),
    ],
)
def test_doubtful_tables_are_refused(read, text, count, cause):
    with pytest.raises(InputError, match=cause):
        read(text, count=count)


def test_the_osipi_table(data_dir):
    path = data_dir / "vfa-brain/t1_brain_data.csv"
    curves = read_curves(path, FLIPS, None)
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert is_curve_table(path)
    assert curves.data.tolist() == [list(map(float, row["s"].split())) for row in rows]
    assert curves.names == tuple(row["label"] for row in rows)
    assert (curves.settings["flip"].tolist(), curves.settings["tr"].tolist()) == ([2, 5, 12], [0.0054] * 3)
    assert not curves.units


CELLS = st.sampled_from(["", "1", "2", "10", "2@5", "te", "TE 5", "tr", "time", "name", "A", "ms", "1 2 3", "NaN", "#"])


@settings(max_examples=400, derandomize=True)
@given(st.lists(st.lists(CELLS, min_size=3, max_size=4), max_size=4), st.sampled_from([None, 2, 3]))
def test_any_table_gives_whole_curves_or_a_clear_error(read, rows, count):
    try:
        curves = read("/".join(map("|".join, rows)), count=count)
    except InputError as error:
        assert "curves.csv" in str(error)
    else:
        assert np.isfinite(curves.data).all()
        assert len(set(curves.names)) == len(curves.data) > 0
        assert all(values.shape == curves.data.shape[1:] for values in curves.settings.values())


def test_a_line_break_within_a_cell_is_a_space(tmp_path):
    path = tmp_path / "tubes.csv"
    path.write_text('"TE\n(s)","Agar\n2%",Water\n0.01,905,410\n0.02,819,333\n')
    curves = read_curves(path, {"te": ["te"]})
    assert (curves.names, curves.units) == (("Agar 2%", "Water"), {"te": "s"})
    assert curves.data.tolist() == [[905, 819], [410, 333]]
    path.write_text(path.read_text() + "0.04,67O,220\n")
    with pytest.raises(InputError, match="line 6"):
        read_curves(path, {"te": ["te"]})
