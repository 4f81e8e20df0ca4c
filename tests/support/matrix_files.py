"""The bytes of matrix files."""

import io
import zipfile

import numpy as np
import scipy.sparse


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def npy(array):
    return saved(np.save, array)


def header(*shape, descr="<f8"):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, fields)


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def sparse_arrays(matrix):
    return dict(np.load(io.BytesIO(saved(scipy.sparse.save_npz, matrix))))


def sparse_file(matrix, **changes):
    """A change is an array, the bytes of its file, or None to leave it out."""
    arrays = sparse_arrays(matrix) | changes
    files = {k: x if isinstance(x, bytes) else npy(x) for k, x in arrays.items() if x is not None}
    return zipped({f"{name}.npy": content for name, content in files.items()})
