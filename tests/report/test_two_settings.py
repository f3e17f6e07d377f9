"""A design over two settings is drawn along each, and in their plane."""

import numpy as np

import spinplan as sp


def test_every_curve_is_the_signal_at_one_value_of_the_other_setting():
    scan = sp.Scan("t1rho-t2", tsl=[0, 0, 0, 20, 45], te=[0, 42, 42, 0, 0])
    along_lock, along_echo, plane = sp.report.figures.schedule(sp.evaluate(scan, prior={"T1rho": 50, "T2": 30})).axes
    for axes, time, sampled in ((along_lock, 50, [0, 20, 45]), (along_echo, 30, [0, 42, 42])):
        curve, dots = axes.lines
        np.testing.assert_allclose(curve.get_ydata(), np.exp(-curve.get_xdata() / time))
        np.testing.assert_allclose(dots.get_xydata(), np.c_[sampled, np.exp(-np.array(sampled) / time)])
    assert (plane.get_xlabel(), plane.get_ylabel()) == ("tsl (ms)", "te (ms)")
    assert plane.lines[0].get_xydata().tolist() == [[0, 0], [0, 42], [20, 0], [45, 0]]
    assert [text.get_text() for text in plane.texts] == ["×2"]
