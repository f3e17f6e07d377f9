import ismrmrd
import numpy as np
import pytest
import scipy.io
from nibabel.affines import apply_affine

from spinplan.base.errors import InputError
from spinplan.io.kspace import read_kspace
from spinplan.reconstruction.sense import reconstruct

HEADER = """<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
<subjectInformation><patientName>PRIVATE</patientName></subjectInformation>
<acquisitionSystemInformation><systemVendor>{vendor}</systemVendor></acquisitionSystemInformation>
<experimentalConditions><H1resonanceFrequency_Hz>128000000</H1resonanceFrequency_Hz></experimentalConditions>
<encoding>
<encodedSpace><matrixSize><x>64</x><y>32</y><z>1</z></matrixSize>
<fieldOfView_mm><x>128</x><y>96</y><z>4</z></fieldOfView_mm></encodedSpace>
<reconSpace><matrixSize><x>32</x><y>32</y><z>1</z></matrixSize>
<fieldOfView_mm><x>64</x><y>96</y><z>4</z></fieldOfView_mm></reconSpace>
<encodingLimits/><trajectory>{trajectory}</trajectory></encoding>
<sequenceParameters><TR>900</TR><TE>10</TE><TE>35</TE></sequenceParameters></ismrmrdHeader>"""


def samples(*shape, seed=0):
    return (np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]).astype(np.complex64)


def line(data, *flags, dwell=5.0, height=0.0, user=(0,) * 8, **counters):
    """An acquisition from (samples, coils)."""
    acquisition = ismrmrd.Acquisition.from_array(np.ascontiguousarray(data.T), center_sample=32, sample_time_us=dwell)
    acquisition.position[:] = 10, 20, height
    acquisition.read_dir[:], acquisition.phase_dir[:], acquisition.slice_dir[:] = (0, 1, 0), (1, 0, 0), (0, 0, 1)
    acquisition.idx.user[:] = user
    for flag in flags:
        acquisition.set_flag(flag)
    for name, value in counters.items():
        setattr(acquisition.idx, "kspace_encode_step_1" if name == "y" else name, value)
    return acquisition


def write_mrd(path, lines, trajectory="cartesian", vendor="Other"):
    with ismrmrd.Dataset(str(path)) as file:
        file.write_xml_header(HEADER.format(trajectory=trajectory, vendor=vendor))
        for each in lines:
            file.append_acquisition(each)
    return path


def write_bart(stem, data):
    stem.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, data.shape))}\n# Command\nphantom\n")
    stem.with_suffix(".cfl").write_bytes(data.tobytes(order="F"))
    return stem.with_suffix(".cfl")


def test_ismrmrd_counters_geometry_and_times(tmp_path):
    data = samples(64, 32, 3, 2, 2)
    data[:, 2:] = 0
    lines = [line(samples(64, 2), ismrmrd.ACQ_IS_PHASECORR_DATA)]
    for y, excited, average in np.ndindex(2, 3, 2):
        z = (0, 2, 1)[excited]
        place = {"y": y, "slice": excited, "average": average, "height": 5.0 * z}
        lines.append(line(data[:, y, z, :, 0] + (-1) ** average, **place))
        lines.append(line(data[::-1, y, z, :, 1], ismrmrd.ACQ_IS_REVERSE, contrast=1, **place))
    kspace = read_kspace(write_mrd(tmp_path / "scan.h5", lines))
    np.testing.assert_allclose(kspace.data, data, atol=1e-6)
    assert (kspace.averages[:2] == 2).all()
    assert (kspace.multislice, kspace.matrix) == (True, (32, 32, 3))
    assert kspace.times == {"EchoTime": [0.01, 0.035], "RepetitionTime": [0.9, 0.9]}
    np.testing.assert_allclose(apply_affine(kspace.affine, [[16, 16, 0], [17, 18, 2]]), [[-10, -20, 0], [-16, -22, 10]])
    assert "PRIVATE" not in repr(kspace)


@pytest.mark.parametrize("separate", [False, True])
def test_noise_lines_whiten_and_calibration_lines_make_the_coil_maps(tmp_path, separate):
    x, y = np.meshgrid(np.arange(-32, 32) / 16, np.arange(-16, 16) / 16, indexing="ij")
    truth = (np.hypot(x, y) < 0.8) * 1.0
    maps = np.exp(np.array([1.5, 0.5j, -1.5]) * y[..., None])
    maps /= np.linalg.norm(maps, axis=-1, keepdims=True)
    clean = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(truth[..., None] * maps, (0, 1)), axes=(0, 1)), (0, 1))
    sigma = np.array([0.01, 0.02, 0.04])
    data = (clean / np.sqrt(truth.size) + sigma * samples(64, 32, 3)).astype(np.complex64)
    # A quarter of the dwell time doubles the noise.
    lines = [line((2 * sigma * samples(8192, 3)).astype(np.complex64), ismrmrd.ACQ_IS_NOISE_MEASUREMENT, dwell=1.25)]
    lines += [line(data[:, y], y=y) for y in range(0, 32, 2)]
    band, gain = (range(8, 24), 3j) if separate else (range(9, 24, 2), 1)
    lines += [line(gain * data[:, y], ismrmrd.ACQ_IS_PARALLEL_CALIBRATION, y=y) for y in band]
    kspace = read_kspace(write_mrd(tmp_path / "scan.h5", lines))
    assert not kspace.data[:, 1::2].any()
    np.testing.assert_allclose(kspace.noise.real.std(axis=0), sigma, rtol=0.04)
    result, inside = reconstruct(kspace), truth[16:48] > 0
    assert np.std((np.abs(result.images[..., 0, 0]) - 1)[inside] / result.sigma[inside, 0]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("lines", "trajectory", "cause"),
    [
        ([line(samples(64, 2))], "radial", "radial trajectory"),
        ([line(samples(64, 2), y=40)], "cartesian", "outside its matrix"),
        ([line(samples(64, 2)), line(samples(64, 3), y=1)], "cartesian", "number of coils"),
        ([line(samples(64, 2)), line(samples(64, 2), ismrmrd.ACQ_IS_REVERSE, y=1)], "cartesian", "both directions"),
        ([line(samples(64, 2), ismrmrd.ACQ_IS_NOISE_MEASUREMENT)], "cartesian", "no imaging readouts"),
    ],
)
def test_ismrmrd_that_is_not_a_cartesian_image_is_refused(tmp_path, lines, trajectory, cause):
    with pytest.raises(InputError, match=rf"scan\.h5.*{cause}"):
        read_kspace(write_mrd(tmp_path / "scan.h5", lines, trajectory))


@pytest.mark.parametrize("vendor", ["SIEMENS", "Siemens Healthineers"])
def test_siemens_images_run_against_the_directions_in_the_header(tmp_path, vendor):
    lines = [line(samples(64, 2, seed=z), y=16, slice=z, height=5.0 * z) for z in range(2)]
    kspace = read_kspace(write_mrd(tmp_path / "scan.h5", lines, vendor=vendor))
    np.testing.assert_allclose(apply_affine(kspace.affine, [[16, 16, 0], [17, 18, 1]]), [[-10, -20, 5], [-4, -18, 0]])
    np.testing.assert_array_equal(kspace.data[:, 16, 0, :, 0], samples(64, 2, seed=1))


def test_a_converted_siemens_file_equals_its_source(data_dir):
    source, converted = (read_kspace(data_dir / name) for name in ("kspace/gre.dat", "cases/gre-converted.h5"))
    np.testing.assert_array_equal(converted.data, source.data)
    np.testing.assert_allclose(converted.affine, source.affine, atol=1e-3)


@pytest.mark.parametrize("vendor", ["SIEMENS", "Other"])
@pytest.mark.parametrize("counter", [0, 4, 7])
def test_a_user_counter_tells_measurements_apart(tmp_path, vendor, counter):
    data, lines = samples(64, 4, 2, 3, 2), []
    for y, lock, echo in np.ndindex(4, 3, 2):
        user = [0, 0, 0, 0, 0, 16, 0, 0]
        user[counter] = lock
        lines.append(line(data[:, y, :, lock, echo], y=y, contrast=echo, user=user))
    kspace = read_kspace(write_mrd(tmp_path / "scan.h5", lines, vendor=vendor))
    np.testing.assert_array_equal(kspace.data[:, :4, 0], data.reshape(64, 4, 2, 6))
    assert kspace.times["EchoTime"] == [0.01, 0.035] * 3


def test_a_user_counter_that_numbers_shots_splits_nothing(tmp_path):
    lines = [line(samples(64, 2), y=y, average=n, user=[y % 2 + 2 * n] + [0] * 7) for y, n in np.ndindex(4, 2)]
    assert read_kspace(write_mrd(tmp_path / "scan.h5", lines)).averages[:4].tolist() == [[[2]]] * 4


def test_bart_averages_count_only_the_lines_that_they_hold(tmp_path):
    data = samples(6, 5, 3, 2, 4)  # x, y, coils, echoes, slices
    stored = np.stack([data + 1, data - 1, data], axis=-1)
    stored[:, 1, ..., :2] = stored[:, 2, ..., 2] = stored[:, 4] = data[:, 4] = 0
    kspace = read_kspace(write_bart(tmp_path / "scan", stored.reshape(6, 5, 1, 3, 1, 2, *[1] * 7, 4, 3)))
    np.testing.assert_allclose(kspace.data, data.transpose(0, 1, 4, 2, 3), atol=1e-6)
    assert kspace.data.dtype == np.complex64
    assert (kspace.averages.T == [3, 1, 2, 3, 0]).all()


def test_the_same_image_comes_from_one_average_and_from_uneven_ones(data_dir):
    one, uneven = (reconstruct(read_kspace(data_dir / f"cases/bart-{name}.cfl")) for name in ("one", "averages"))
    inside = abs(one.images) > abs(one.images).max() / 2
    np.testing.assert_allclose(abs(uneven.images[inside]), abs(one.images[inside]), rtol=0.01)


def test_spokes_are_refused_in_any_layout(tmp_path):
    def blob(kx, ky):
        return np.exp(-(kx**2 + ky**2) / 20 + 0.3j * kx)[:, :, None, None] * np.array([1, 1j], np.complex64)

    k, angles = np.arange(-32, 32)[:, None], np.linspace(0, np.pi, 48, endpoint=False)
    spokes = blob(k * np.cos(angles), k * np.sin(angles)).astype(np.complex64)
    for stored in (spokes, spokes.reshape(1, 64, 48, 2)):
        with pytest.raises(InputError, match=r"scan\.cfl.*radial"):
            read_kspace(write_bart(tmp_path / "scan", stored))
    assert read_kspace(write_bart(tmp_path / "scan", blob(k, k.T).astype(np.complex64))).kept == (64, 64, 1)


def test_bart_dimensions(tmp_path):
    data = samples(6, 5, 4, 3, 2)
    volume = write_bart(tmp_path / "volume", data[:, :, :, :, None])
    for name in (volume, volume.with_suffix(".hdr"), volume.with_suffix("")):
        np.testing.assert_array_equal(read_kspace(name).data, data)
    stored = data.transpose(0, 1, 3, 4, 2).reshape(6, 5, 1, 3, *[1] * 6, 2, 1, 1, 4)
    slices = read_kspace(write_bart(tmp_path / "slices", stored))
    np.testing.assert_array_equal(slices.data, data)
    assert slices.multislice


@pytest.mark.parametrize(("size", "cause"), [(100, "truncated"), (2000, "larger")])
def test_bart_of_the_wrong_size_is_refused(tmp_path, size, cause):
    path = write_bart(tmp_path / "scan", samples(6, 5, 1, 3))
    path.write_bytes(bytes(size))
    with pytest.raises(InputError, match=rf"scan\.cfl is {cause}"):
        read_kspace(path)


def test_arrays_with_their_noise_and_calibration(tmp_path):
    data, noise, mat = samples(8, 6, 1, 3, 2), samples(50, 3), tmp_path / "scan.mat"
    scipy.io.savemat(mat, {"data": data[:, :, 0].T, "noise": noise.T, "centre": data[:, 1:5, 0, :, 0].T})
    options = {"noise": f"{mat}:noise", "calibration": f"{mat}:centre", "oversampling": 2, "voxel_size": (1, 2, 3)}
    kspace = read_kspace(f"{mat}:data", axes="mcyx", **options)
    np.testing.assert_array_equal(kspace.data, data)
    np.testing.assert_array_equal(kspace.noise, noise)
    np.testing.assert_array_equal(kspace.calibration, data[:, 1:5, :, :, :1])
    assert (kspace.matrix, list(kspace.affine.diagonal())) == ((4, 6, 1), [1, 2, 3, 1])


def test_arrays_that_do_not_fit_are_refused(tmp_path):
    for name, shape in {"scan": (8, 6, 1, 3, 2), "flat": (8, 6, 3, 2), "noise": (50, 4)}.items():
        np.save(tmp_path / name, samples(*shape))
    with pytest.raises(InputError, match=r"flat\.npy.*`axes`"):
        read_kspace(tmp_path / "flat.npy")
    with pytest.raises(InputError, match=r"noise\.npy.*4 coils"):
        read_kspace(tmp_path / "scan.npy", noise=tmp_path / "noise.npy")
    with pytest.raises(InputError, match=r"no file .*absent\.h5"):
        read_kspace(tmp_path / "absent.h5")


def test_the_public_ismrmrd_file_unfolds_and_its_misscaled_noise_line_is_caught(data_dir):
    result = reconstruct(read_kspace(data_dir / "kspace/grappa2_1rep.h5"))
    image, sigma = result.images[..., 0, 0], result.sigma[..., 0]
    assert image.shape == (256, 256)
    assert "times that of the noise lines" in result.notes[0]
    # The phase reference leaves only noise in the imaginary part.
    assert np.nanstd(image.imag / sigma) == pytest.approx(1, abs=0.1)
    # The rim of the phantom, and the place inside it where the rim would fold to.
    assert np.abs(image[120:136, 41:44]).mean() > 3 * np.abs(image[120:136, 169:172]).mean()


def test_the_public_siemens_file(data_dir):
    kspace = read_kspace(data_dir / "kspace/gre.dat")
    result = reconstruct(kspace)
    image = result.images[..., 0, 0]
    assert image.shape == (160, 160)
    assert kspace.times["EchoTime"] == [0.003]
    assert np.std(image[:15, :15].imag / result.sigma[:15, :15, 0]) == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(apply_affine(kspace.affine, [80, 80, 0]), [2.59, -53.92, -54], atol=0.01)
    # The air in the phantom flattens the side that is uppermost in a supine scan: the anterior one.
    water = np.flatnonzero(np.abs(image[55:70]).mean(axis=0) > 0.3 * np.abs(image).max())
    assert water[-1] - 80 < 80 - water[0]
    assert kspace.affine[1, 1] > 0


@pytest.mark.parametrize("name", ["grappa2_1rep.h5", "gre.dat"])
@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.8, 0.999])
def test_truncated_files_are_refused_by_name(data_dir, tmp_path, capsys, name, share):
    content = (data_dir / "kspace" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        read_kspace(tmp_path / name)
    assert not capsys.readouterr().out
