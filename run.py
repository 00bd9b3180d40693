"""Sets the project up in .venv (or $VENV) and runs it.

python3 run.py bench --suite quick    any `lighttune` command
python3 run.py test                   the tests; those of extras that are not installed are skipped
python3 run.py test -m slow           the long end-to-end tests, which that leaves out
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def main(arguments: "list[str]") -> int:
    """Install what is missing, then run."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("lighttune-gym needs Python 3.11 or newer")
    folder = Path(os.environ.get("VENV", ROOT / ".venv")).absolute()
    testing = arguments[:1] == ["test"]
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (python.exists() and any(python.parent.glob("pip*"))):
        venv.create(folder, with_pip=True)
    # The copy of pyproject.toml tells whether the installation is whole and current.
    stamp = folder / ("dev.toml" if testing else "base.toml")
    wanted = (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing into {folder}", file=sys.stderr)
        install = ["pip", "install", "-q", "--no-compile", "-e", ".[dev]" if testing else "."]
        if status := subprocess.call([python, "-m", *install], cwd=ROOT):
            return status
        stamp.write_bytes(wanted)
    # Installing skips the bytecode, most of which is never used. So Python must keep what it compiles.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if testing:
        options = ["-n", "auto", "--maxprocesses", "4", "--dist", "worksteal", "-m", "not slow"]
        return subprocess.call([python, "-m", "pytest", *options, *arguments[1:]], cwd=ROOT)
    return subprocess.call([python, "-m", "lighttune_benchmarks", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
