"""Files that people pass as a source by mistake: what each is, and what to pass instead."""

import re
from pathlib import Path

HEAD = 512
"""As many first bytes as tell a format."""

_EXPORT = "pass a .pt2 that torch.export.save wrote"
_ARRAYS = "it holds arrays and no program, and goes with --input"
_ZIP = rb"PK\x03\x04.{26}"  # The name of the first member follows.

VHLO = (
    "VHLO, the versioned form in which StableHLO is shipped; pass tt-xla's next dump, "
    "shlo_*.mlir, or what stablehlo-translate --deserialize makes of it"
)

_BY_HEAD = {
    rb"ML\xefR.StableHLO_v": VHLO,
    rb"ML\xefR": "MLIR bytecode; print it as text first, with mlir-opt or ttmlir-opt",
    rb".{8}(TTNN|TTM0)": "a binary of tt-mlir's; pass the .mlir that it was compiled from",
    rb"\x89TCB": "a compiled binary, and a source is needed here",
    rb"xclbin2\0": "an xclbin; pass the .mlir that it was compiled from",
    rb"\x93NUMPY": f"a .npy file: {_ARRAYS}",
    rb'.{4}\0{4}\{["} ]': f"a safetensors file: {_ARRAYS}",
    _ZIP + rb"[^\0]+\.npy": f"a .npz file: {_ARRAYS}",
    _ZIP + rb"[^/]+/(data\.pkl|data/\d)": f"a PyTorch checkpoint or TorchScript; {_EXPORT}",
    _ZIP + rb"([^/]+/(data/[a-z]|models/|archive_format)|serialized_exported_program)": (
        "what torch.export.save writes; its name must end in .pt2"
    ),
    _ZIP: "a zip archive; unpack it, and pass the source in it",
    rb"\x80[\x02-\x05]": f"a pickle, such as an older PyTorch checkpoint; {_EXPORT}",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": (
        f"an ONNX model, which tcomp does not read; {_EXPORT}, or StableHLO"
    ),
    rb"GGUF[\x01-\x1f]\0": f"a GGUF file of weights; {_EXPORT}",
    rb"\x89HDF": "an HDF5 file, such as Keras writes; export the model as StableHLO",
    rb".{3}\0TFL3": "a TensorFlow Lite model; export the model as StableHLO",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh[1-9]1AY": "compressed; unpack it first",
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "UTF-32 text; save the file as UTF-8",
    rb"\xff\xfe|\xfe\xff|([\t-~]\0){4}|(\0[\t-~]){4}": "UTF-16 text; save the file as UTF-8",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file itself with git lfs pull",
    rb"HloModule ": "XLA's HLO; pass the StableHLO that it was made from",
    rb'\s*\{\s*"': f"JSON, such as a model's configuration; {_EXPORT}",
}
_BY_SUFFIX = {".py": "a Python script; run it with python, and call tcomp.compile in it"}


def mistake(name: str, head: bytes) -> str | None:
    r"""What the file is and what to do about it, if it is known not to be MLIR text.

    >>> mistake("x", b"\x93NUMPY\x01\x00")
    'this is a .npy file: it holds arrays and no program, and goes with --input'
    """
    found = (what for magic, what in _BY_HEAD.items() if re.match(magic, head, re.DOTALL))
    what = next(found, _BY_SUFFIX.get(Path(name).suffix))
    return what and f"this is {what}"
