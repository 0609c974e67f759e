"""Arrays in files: .npy by position, .npz and .safetensors by name. Nothing is ever unpickled."""

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from tcomp.core.dtypes import Array, DType
from tcomp.core.errors import Error, Location, located, plural
from tcomp.core.files import replacing, reporting

_SUFFIXES = (".npy", ".npz", ".safetensors")


def suffix_of(path: str) -> str:
    if (suffix := Path(path).suffix.lower()) not in _SUFFIXES:
        raise Error(f"an array file must end in {', '.join(_SUFFIXES)}", Location(path))
    return suffix


def count_arrays(paths: Sequence[str]) -> int:
    return sum(1 if isinstance(each, np.ndarray) else len(each) for each in map(_read, paths))


def read_arrays(paths: Sequence[str], names: Sequence[str], stem: str) -> list[Array]:
    """One array for each name. Those without a name fill, in order, the places left over."""
    aliases = {f"{stem}{i}": name for i, name in enumerate(names)} | {name: name for name in names}
    listed = ", ".join([*names[:8], "..."] if len(names) > 8 else names) or "none"
    named: dict[str, Array] = {}
    unnamed = []
    for path in paths:
        loaded = _read(path)
        if isinstance(loaded, np.ndarray):
            unnamed.append(loaded)
            continue
        positional = (f"arr_{i}" for i in count())  # As np.savez calls those that have no name.
        unnamed += map(loaded.pop, takewhile((loaded.keys() - names).__contains__, positional))
        for key, array in loaded.items():
            if key not in aliases:
                raise Error(
                    f"array '{key}' has no place in the program, whose names are: {listed}",
                    Location(path),
                )
            if named.setdefault(aliases[key], array) is not array:
                raise Error(f"'{aliases[key]}' is given twice", Location(path))
    missing = [name for name in names if name not in named]
    if len(unnamed) != len(missing):
        lack = f"; '{missing[len(unnamed)]}' is missing" if len(unnamed) < len(missing) else ""
        given = len(named) + len(unnamed)
        raise Error(
            f"{plural(len(names), 'array')} needed ({listed}), got {given}{lack}",
            Location(paths[-1]),
        )
    named.update(zip(missing, unnamed, strict=True))
    return [named[name] for name in names]


def files_of(path: str) -> list[str]:
    """Every file that reading `path` opens."""
    return [path, *_shards(path)] if _is_index(path) else [path]


def _read(path: str) -> Array | dict[str, Array]:
    if _is_index(path):
        return _read_sharded(path)
    with _reading(path, suffix := suffix_of(path)):
        return _read_safetensors(path) if suffix == ".safetensors" else _read_numpy(path)


@contextmanager
def _reading(path: str, kind: str) -> Iterator[None]:
    with reporting("read", path), located(Location(path)):
        try:
            yield
        except (Error, OSError, MemoryError):
            raise
        except Exception as error:  # numpy lets through whatever zipfile and tokenize raise.
            reason = str(error).partition(". ")[0]  # It goes on to suggest unpickling.
            raise Error(f"cannot read it as {kind}: {reason}") from None


def _is_index(path: str) -> bool:
    return Path(path).suffix.lower() == ".json"


def _shards(index: str) -> dict[str, list[str]]:
    """The files of a sharded checkpoint, each with the names of the arrays that it holds."""
    shards: dict[str, list[str]] = {}
    with _reading(index, "a safetensors index"):
        match json.loads(Path(index).read_bytes()):
            case {"weight_map": dict(files)}:
                for name, file in files.items():
                    shards.setdefault(str(Path(index).parent / file), []).append(name)
                return shards
        raise Error('this is not a safetensors index: it has no "weight_map"')


def _read_sharded(index: str) -> dict[str, Array]:
    arrays = {}
    for shard, names in _shards(index).items():
        with _reading(shard, ".safetensors"):
            held = _read_safetensors(shard)
            for name in names:
                if name not in held:
                    raise Error(f"there is no array '{name}' here, where {index} puts it")
                arrays[name] = held[name]
    return arrays


def _read_numpy(path: str) -> Array | dict[str, Array]:
    with Path(path).open("rb") as file:
        if isinstance(loaded := np.load(file, allow_pickle=False), np.ndarray):
            return loaded
        members = dict(loaded)
    for name, member in members.items():
        if not isinstance(member, np.ndarray):
            raise Error(f"'{name}' is not an array")
    return members


def _read_safetensors(path: str) -> dict[str, Array]:
    import safetensors

    tensors = safetensors.deserialize(Path(path).read_bytes())
    return {
        name: np.frombuffer(t["data"], DType.of(t["dtype"].lower()).numpy).reshape(t["shape"])
        for name, t in tensors
    }


def write_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    suffix = suffix_of(path)
    if suffix == ".npy" and len(arrays) != 1:
        raise Error(
            f"a .npy file holds one array, and there are {len(arrays)}; use .npz", Location(path)
        )
    with replacing(path) as file:
        if suffix == ".safetensors":
            from safetensors.numpy import save

            file.write(save(dict(arrays)))
        elif suffix == ".npy":
            np.save(file, _for_numpy(*arrays.values()))
        else:
            # np.savez would take some names as its own options.
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, _for_numpy(array))


def _for_numpy(array: Array) -> Array:
    """numpy's files cannot hold bf16; f32 holds the same values."""
    return array.astype(np.float32) if DType.of(array.dtype) is DType.BF16 else array
