"""Small DICOM and NIfTI files for the tests to read."""

import numpy as np
import pydicom
from pydicom import uid

from spinplan.io.images import write_image

PATTERN = np.arange(48).reshape(6, 8)
TIMES = np.array([0, 10, 40, 80])
SIGNAL = (1000 * np.exp(-TIMES / 40)).astype(np.float32)


def save_dicom(folder, series, value, *, z=0, private=(), syntax=uid.ExplicitVRLittleEndian, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    instance = len(list(folder.iterdir())) + 1
    dataset = pydicom.Dataset()
    dataset.set_pixel_data((PATTERN + value).astype(np.int16), "MONOCHROME2", 16)
    dataset.update(
        {
            "SOPClassUID": uid.MRImageStorage,
            "Modality": "MR",
            "PatientName": "SECRET",
            "StudyInstanceUID": "1.2.999",
            "SeriesInstanceUID": f"1.2.999.{series}",
            "SeriesNumber": series,
            "SeriesDescription": "SECRET scan",
            "InstanceNumber": instance,
            "Manufacturer": "SIEMENS",
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "ImagePositionPatient": [10, 20, 3 * z],
            "PixelSpacing": [2, 1],
            "SliceThickness": 2,
        }
        | fields
    )
    for element in private:
        dataset.add_new(*element)
    if syntax.is_compressed:
        dataset.compress(syntax)
    else:
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(folder / f"IM{instance:03}", enforce_file_format=True)
    return folder / f"IM{instance:03}"


def save_echoes(folder, series=1, slices=(0,), **options):
    return [save_dicom(folder, series, 10 * te + z, z=z, EchoTime=te, **options) for te in (40, 10, 20) for z in slices]


def curve(series):
    """The values that `save_dicom` was given for the first slice."""
    return series.data[0, -1, 0].tolist()


def save_nifti(path, value, affine=None, shape=(2, 3, 5), **sidecar):
    data = np.broadcast_to(value, shape + np.shape(value))
    write_image(path, data, np.eye(4) if affine is None else affine, sidecar or None)
    return path
