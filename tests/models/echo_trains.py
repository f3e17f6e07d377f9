"""Spin-echo trains by plain rotations of many spins, which share nothing with the model's phase graph."""

import numpy as np

#: More phases between pulses than twice the echoes of any train here, so that no false echo forms.
PHASES = 2 * np.pi * np.arange(48) / 48


def about_x(spins, angle):
    x, y, z = spins
    return np.array([x, y * np.cos(angle) - z * np.sin(angle), y * np.sin(angle) + z * np.cos(angle)])


def about_z(spins, angle):
    x, y, z = spins
    return np.array([x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle), z])


def bloch_train(T2, T1, spacing, count, excitation, refocusing):
    """The mean echoes of a slice whose places get these angles, in radians."""
    excitation, refocusing = np.reshape(excitation, (-1, 1)), np.reshape(refocusing, (-1, 1))
    spins = np.array([np.sin(excitation), 0 * excitation, np.cos(excitation)]) * np.ones(len(PHASES))
    left = np.exp(-spacing / 2 / np.array([T2, T2, T1]))[:, None, None]

    def half_spacing(spins):
        spins = about_z(spins, PHASES) * left
        spins[2] += 1 - left[2]
        return spins

    echoes = []
    for _ in range(count):
        spins = half_spacing(about_x(half_spacing(spins), refocusing))
        echoes.append(spins[0].mean())
    return np.array(echoes)


def pulse_profile(places, time_bandwidth, window):
    """The share of its angle that a windowed sinc gives at places, in slice thicknesses from the middle."""
    times = np.linspace(-0.5, 0.5, 101)
    pulse = np.sinc(time_bandwidth * times) * window(len(times))
    return np.cos(2 * np.pi * time_bandwidth * np.outer(places, times)) @ pulse / pulse.sum()
