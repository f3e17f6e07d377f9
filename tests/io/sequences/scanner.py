"""A scanner made of the Bloch equations. It reads a `.seq` file, knows nothing of spinplan, and writes ISMRMRD."""

from dataclasses import dataclass

import ismrmrd
import numpy as np
import pypulseq as pp

#: A shaped pulse is played in so many steps.
STEPS = 20
#: The noise of a sample. The images' tissue is about 0.1.
SIGMA = 1e-5
HEADER = """<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
<experimentalConditions><H1resonanceFrequency_Hz>128000000</H1resonanceFrequency_Hz></experimentalConditions>
<encoding>
<encodedSpace><matrixSize><x>{0}</x><y>{1}</y><z>{2}</z></matrixSize>
<fieldOfView_mm><x>{3}</x><y>{4}</y><z>{5}</z></fieldOfView_mm></encodedSpace>
<reconSpace><matrixSize><x>{6}</x><y>{1}</y><z>{2}</z></matrixSize>
<fieldOfView_mm><x>{7}</x><y>{4}</y><z>{5}</z></fieldOfView_mm></reconSpace>
<encodingLimits/><trajectory>cartesian</trajectory></encoding></ismrmrdHeader>"""


@dataclass
class Spins:
    """Isochromats: `place` (3, spins) in metres along the gradients, which point left, back and up. Times are in s."""

    place: np.ndarray
    T1: np.ndarray | float
    T2: np.ndarray | float
    B0: np.ndarray | float = 0
    B1: np.ndarray | float = 1


def read(path):
    sequence = pp.Sequence()
    sequence.read(str(path))
    return sequence


def blocks(sequence):
    return (sequence.get_block(number) for number in sequence.block_events)


def areas(block, times):
    """The gradients' areas (3, times) in 1/m, from the block's start."""
    result = np.zeros((3, len(times)))
    for row, g in zip(result, (block.gx, block.gy, block.gz), strict=True):
        if g is not None:
            rise = np.clip(times - g.delay, 0, g.rise_time)
            flat = np.clip(times - g.delay - g.rise_time, 0, g.flat_time)
            fall = np.clip(times - g.delay - g.rise_time - g.flat_time, 0, g.fall_time)
            row[:] = g.amplitude * (rise**2 / g.rise_time / 2 + flat + fall - fall**2 / g.fall_time / 2)
    return result


def play(sequence, spins):
    """Each readout's labels, dwell time and samples. Spins turn clockwise, as protons do."""
    across, along = np.zeros(spins.place.shape[1], complex), np.ones(spins.place.shape[1])
    labels = {}

    def free(block, start, end):
        nonlocal across, along
        turns = np.diff(areas(block, np.array([start, end])))[:, 0] @ spins.place + spins.B0 * (end - start)
        across = across * np.exp(-2j * np.pi * turns - (end - start) / spins.T2)
        along = 1 - (1 - along) * np.exp(-(end - start) / spins.T1)

    for block in blocks(sequence):
        labels = labels | {label.label: int(label.value) for label in (block.label or {}).values()}
        now = 0
        if (rf := block.rf) is not None:
            is_block = len(rf.signal) == 2
            steps = int(np.ceil(rf.shape_dur / 1e-4)) * (1 + 3 * np.any(spins.B0)) if is_block else STEPS
            fields = np.full(steps, rf.signal[0]) if is_block else list(map(np.mean, np.array_split(rf.signal, steps)))
            axis = np.exp(1j * rf.phase_offset)
            for step, field in enumerate(fields):
                middle = rf.delay + (step + 0.5) * rf.shape_dur / steps
                free(block, now, middle)
                angle = 2 * np.pi * field.real * spins.B1 * rf.shape_dur / steps
                own = across / axis
                turned = (along + 1j * own.imag) * np.exp(1j * angle)
                across, along, now = (own.real + 1j * turned.imag) * axis, turned.real, middle
        if (adc := block.adc) is not None:
            times = adc.delay + (np.arange(adc.num_samples) + 0.5) * adc.dwell
            free(block, now, times[0])
            # The gradient is flat under a readout, so every step is the same.
            moved = np.diff(areas(block, times))
            assert np.allclose(moved, moved[:, :1])
            step = np.exp(-2j * np.pi * (moved[:, 0] @ spins.place + spins.B0 * adc.dwell) - adc.dwell / spins.T2)
            seen, samples = across, []
            for _ in times:
                samples.append(seen.mean())
                seen = seen * step
            now = times[0]
            yield labels, adc.dwell, np.array(samples) * np.exp(-1j * adc.phase_offset)
        free(block, now, block.block_duration)


def scan(path, spins, output, readouts=None):
    """Play a file into `output`, with two coils. The header has what an interpreter takes from the definitions."""
    sequence = read(path)
    x, y, z = sequence.definitions["Matrix"].astype(int)
    fov = 1000 * sequence.definitions["FOV"]
    over = int(sequence.definitions["ReadoutOversamplingFactor"])
    rng = np.random.default_rng(0)
    with ismrmrd.Dataset(str(output)) as file:
        file.write_xml_header(HEADER.format(over * x, y, z, over * fov[0], fov[1], fov[2], x, fov[0]))
        for labels, dwell, samples in list(play(sequence, spins))[:readouts]:
            data = np.outer([0.8, 0.6j], samples) + SIGMA * rng.normal(size=(2, len(samples), 2)) @ [1, 1j]
            line = ismrmrd.Acquisition.from_array(data.astype(np.complex64), sample_time_us=1e6 * dwell)
            line.read_dir[:], line.phase_dir[:], line.slice_dir[:] = np.eye(3)
            counters = {
                "kspace_encode_step_1": "LIN",
                "kspace_encode_step_2": "PAR",
                "repetition": "REP",
                "average": "AVG",
            }
            for counter, label in counters.items():
                setattr(line.idx, counter, labels.get(label, 0))
            if labels.get("NOISE"):
                line.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
            file.append_acquisition(line)
    return output
