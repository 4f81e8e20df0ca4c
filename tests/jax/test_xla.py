"""Our declarations of XLA's C interface, against the header and the XLA that are installed."""

import os
import subprocess

import jax
import numpy as np
import pytest

import tests.jax.calls  # noqa: F401
from cholsolve.jax import xla
from cholsolve.runtime.device import Scratch


def test_the_layouts_and_constants_are_the_headers():
    facts = [f"XLA_FFI_Extension_Metadata == {xla._METADATA}"]
    facts += [f"XLA_FFI_Error_Code_INTERNAL == {xla._INTERNAL}"]
    for code, dtype in xla._DTYPES.items():
        letter = {"i": "S", "f": "F", "c": "C"}[dtype.kind]
        facts += [f"XLA_FFI_DataType_{letter}{8 * dtype.itemsize} == {code}"]
    for name in xla.C.list_types()[0]:
        for member, field in xla.C.typeof(name).fields:
            if not member.startswith("unused"):
                facts += [f"offsetof(XLA_FFI_{name}, {member}) == {field.offset}"]
                facts += [f"sizeof(XLA_FFI_{name}::{member}) == {xla.C.sizeof(field.type)}"]
        if name.endswith("_Args"):  # XLA reads these, so nothing may be missing.
            facts += [f"sizeof(XLA_FFI_{name}) == {xla.C.sizeof(name)}"]
    assert len(facts) > 100
    source = '#include "xla/ffi/api/c_api.h"\n' + "".join(f"static_assert({x});\n" for x in facts)
    compiler = os.environ.get("CXX", "c++").split()
    command = [*compiler, "-std=c++17", "-fsyntax-only", "-I", jax.ffi.include_dir(), "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def call(name, handler, device=0):
    xla.register(name, "cpu", lambda frame, *_: handler(frame))
    x = jax.device_put(np.float32(0), jax.devices()[device])
    jax.ffi.ffi_call(name, jax.ShapeDtypeStruct((), x.dtype))(x, call="").block_until_ready()


def test_xla_names_the_device():
    seen = []
    call("device", lambda frame: seen.append(xla.get_device(frame).device_ordinal), device=1)
    assert seen == [1]


ASKED = {
    "stream": xla.get_stream,
    "allocate": lambda frame: xla.allocate(frame, [], Scratch([8], [0], 256)),
    "free": lambda frame: xla.free(frame, 256, 256),
}


@pytest.mark.parametrize("name", ASKED)
def test_xla_accepts_the_request_and_finds_only_the_gpu_missing(name):
    """It checks the size of the arguments first. Its own error ends the program."""
    with pytest.raises(Exception, match=r"^(UNIMPLEMENTED|INVALID_ARGUMENT): .*GPU context"):
        call(name, ASKED[name])
