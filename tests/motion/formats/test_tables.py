"""Tables of numbers, and the steering scripts that are written as such."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handspring import InputError
from handspring.motion.formats import table as tables
from handspring.replay.steering.script import read_script


def read_table(path):
    table = tables.read_table(path)
    return np.column_stack([table.column(index) for index in range(table.values.shape[1])])


@given(
    st.integers(0, 10**6),
    st.sampled_from([",", ", ", ",\t", " ", "\t", ";"]),
    st.sampled_from(["\n", "\r\n", ",\n", "\n\n"]),
    st.sampled_from(["", "\ufeff", "x,y,z\n", "# 30 fps\n"]),
)
def test_a_table_reads_back_however_it_is_saved(tmp_path_factory, seed, between, end, start):
    table = np.random.default_rng(seed).normal(size=(4, 3)).round(6)
    end = "\n" if between == ";" else end
    text = "".join(between.join(map(str, row)) + end for row in table)
    path = tmp_path_factory.getbasetemp() / "table.csv"
    path.write_text(start + (text.replace(".", ",") if between == ";" else text), newline="")
    assert_allclose(read_table(path), table)


@given(st.text(alphabet='0123456789.,;-e \n\t#"xna', max_size=40))
def test_any_text_is_a_table_or_is_refused(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text(text)
    try:
        table = read_table(path)
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert table.ndim == 2 and np.isfinite(table).all()


def test_a_spreadsheets_error_is_no_comment(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n#DIV/0!,3\n")
    with pytest.raises(InputError, match="line 2"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize("text", ["1," * 1001, "1," * 10**6, "1,2\n" + "3" * 10**6])
def test_a_wide_table_is_refused(text, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match="limit of 1,000 columns"):
        read_table(tmp_path / "a.csv")


SAME_SCRIPT = {
    "no headings": "0,1.2,0,0,0\n3,1.5,60,0.6,90",
    "swapped": "seconds,direction,speed,Push Direction,push\n0,0,1.2,0,0\n3,60,1.5,90,0.6",
    "tabs and decimal commas": "0,0\t1,2\t0\t0\t0\n3,0\t1,5\t60\t0,6\t90",
    "quoted decimal commas": '0,"1,2",0,0,0\n3,"1,5",60,"0,6",90',
    "blank pushes": "seconds,speed,direction,push,push direction\n0,1.2,0,,\n3,1.5,60,0.6,90",
    "short rows": "time,speed,heading,push,push_dir\n0,1.2,0\n3,1.5,60,0.6,90",
    "spaces": "time (s) speed direction push push direction\n0  1.2  0 0 0\n3  1.5 60 0.6 90",
    "a comment heads it": "# t dir speed push pushDir\n0,0,1.2,0,0\n3,60,1.5,0.6,90",
    "title, notes": "Speed test\n\nnote;t;v;yaw;push;direction\ngo;0;1,2;0;;\n;3;1,5;60;0,6;90",
    "units": "t_ms,speed (km/h),dir [rad],push,push dir\n0,4.32,0,0,0\n3000,5.4,1.0471976,0.6,90",
    "a row of units": "t,speed,dir,push,push dir\ns,km/h,deg,m/s,deg\n0,4.32,0,0,0\n3,5.4,60,.6,90",
    "numbered rows": ",t,speed,dir,push,push dir\n0,0,1.2,0,0,0\n1,3,1.5,60,0.6,90",
}


@pytest.mark.parametrize("form", SAME_SCRIPT)
def test_a_script_reads_alike_however_it_is_laid_out(form, tmp_path):
    (tmp_path / "path.csv").write_text(SAME_SCRIPT[form])
    script = read_script(tmp_path / "path.csv")
    assert_allclose(script[:3], [[0, 3], [1.2, 1.5], [0, np.pi / 3]], atol=1e-6)
    assert_allclose(script.pushes, [[0, 0], [0, 0.6]], atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Zeit,Richtung,Tempo\n0,0,1.2\n2,5,1.2", "'zeit' is not one that a script has"),
        ("seconds,speed,direction\n0,0,1,2,0", "line 2: has 5 values under 3 headings"),
        ("seconds,speed,direction\n0,1,0\n2,,5", "line 3: row 2 has no number for speed"),
        ("seconds,speed,direction,push\n0,1,0,2", "needs a direction for its push"),
        ("seconds,speed (knots),direction\n0,1,0", "speed cannot be in 'knots'"),
        ("seconds,speed,speed\n0,1,0", "is there twice"),
        ("O,1.2,0\n2,1.2,0", "line 1: expected a finite number"),
        ("0,1.2,0\n2,1,2,0,5", "line 1: has 3 values"),
    ],
)
def test_a_script_that_leaves_doubt_is_refused(text, cause, tmp_path):
    (tmp_path / "path.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_script(tmp_path / "path.csv")
