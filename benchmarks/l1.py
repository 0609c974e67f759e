"""What tcomp says fits in L1, against what Tenstorrent's library takes on its mock P150.

Each case is compiled twice: as usual, and with no regard to L1, which gives the op as it was
written. The mock runs both. It "would take" a case if it runs either.
"""

import argparse
import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from l1_cases import case

from tcomp.cli import main as tcomp
from tcomp.runtime.usage import Usage
from tcomp.transforms.ttnn import choose_layouts
from tcomp.transforms.ttnn.fit_l1 import FitL1

MOCK = Path(__file__).absolute().with_name("l1_mock.py")
BUG = 3
"""The exit status for a fault of tcomp's own."""
QUIET = {"OMPI_MCA_btl": "self", "TT_METAL_INSPECTOR": "0", "TT_METAL_INSPECTOR_RPC": "0"}
"""Or the library opens two ports."""


def emit(source: Path, script: Path) -> str | None:
    """Why the compiler refuses, if it does."""
    command = ["compile", str(source), "--target", "p150", "--narrow", "--no-fallback"]
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = tcomp([*command, "--emit", "python", "-o", str(script)])
    if status == BUG:
        sys.exit(f"{source.read_text()}\n{err.getvalue()}")
    return " ".join(err.getvalue().split()) if status else None


def emit_regardless(source: Path, script: Path) -> str | None:
    with (
        patch.object(FitL1, "run"),
        patch.object(choose_layouts, "kernel_need", return_value=0),
        patch.object(Usage, "require_fit"),
    ):
        return emit(source, script)


def refusals(scripts: list[Path], python: str, descriptor: Path) -> dict[Path, str | None]:
    """The mock's answer to each. One that ends its process is refused, and the rest go on."""
    environment = os.environ | QUIET | {"TT_METAL_MOCK_CLUSTER_DESC_PATH": str(descriptor)}
    answers: dict[Path, str | None] = {}
    while pending := [script for script in scripts if script not in answers]:
        command = [python, str(MOCK), *map(str, pending)]
        folder = pending[0].parent  # The library leaves its logs where it runs.
        run = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        lines = [line for line in run.stdout.splitlines() if line.startswith("verdict ")]
        answers |= {Path(path): why for path, why in (json.loads(line[8:]) for line in lines)}
        if run.returncode > 0:
            sys.exit(run.stderr)
        if len(lines) < len(pending):
            answers[pending[len(lines)]] = f"the library died of signal {-run.returncode}"
    return answers


def compare(sources: list[Path], folder: Path, python: str, descriptor: Path) -> bool:
    plans = {}
    for source in sources:
        fitted, plain = (folder / f"{source.stem}.{kind}.py" for kind in ("fitted", "plain"))
        refused = emit(source, fitted)
        if invalid := emit_regardless(source, plain):
            print(f"{source.stem}: left out, as no script can be written: {invalid[:300]}")
            continue
        if not refused and fitted.read_text() == plain.read_text():
            fitted = plain
        plans[source.stem] = refused, fitted, plain
    scripts = [path for _, *paths in plans.values() for path in dict.fromkeys(paths)]
    answers = refusals([path for path in scripts if path.exists()], python, descriptor)

    takes = wrong_fits = wrong_refusals = overflows = rewritten = needless = 0
    for name, (refused, fitted, plain) in plans.items():
        takes_plain = answers[plain] is None
        takes += takes_plain or (not refused and answers[fitted] is None)
        overflows += not takes_plain
        if refused:
            wrong_refusals += takes_plain
            mock = "but the mock takes it" if takes_plain else "as does the mock"
            print(f"{name}: tcomp refuses, {mock}: {refused[:300]}")
            continue
        rewritten += fitted != plain
        needless += fitted != plain and takes_plain
        if answers[fitted]:
            wrong_fits += 1
            print(f"{name}: tcomp says FITS, but the mock refuses: {answers[fitted][:400]}")
    print(f"{len(plans)} cases, of which the mock refuses {overflows} as they are written")
    print(f"tcomp rewrites {rewritten}, of which the mock would have taken {needless} as they are")
    print(f"the mock refuses {wrong_fits} that tcomp says fit")
    print(f"tcomp refuses {wrong_refusals} of the {takes} that the mock would take")
    return wrong_fits == 0 and wrong_refusals <= 0.05 * takes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="more cases, as .mlir files")
    parser.add_argument("--python", required=True, help="an interpreter that has ttnn 0.81.1")
    parser.add_argument("--mock", required=True, type=Path, help="a P150's cluster descriptor")
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    python = str(Path(shutil.which(args.python) or args.python).absolute())
    with TemporaryDirectory() as name:
        folder, sources = Path(name), list(args.sources)
        for stem, text in map(case, range(args.seed, args.seed + args.count)):
            sources.append(folder / f"{stem}.mlir")
            sources[-1].write_text(text)
        sys.exit(not compare(sources, folder, python, args.mock.resolve()))


if __name__ == "__main__":
    main()
