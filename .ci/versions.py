"""The ends of the range of versions that pyproject.toml allows.

python .ci/versions.py oldest|newest    the path of that Python, of those on this machine
python .ci/versions.py pins             each library's lower bound, as constraints for pip
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
# It fails on a pre-release, on a Python that cannot make a virtual environment, and on pyenv's idle shims.
PROBE = "import ensurepip, sys; assert sys.version_info[3] == 'final'"


def pythons() -> dict[tuple[int, ...], str]:
    """Those on the PATH or in pyenv that the project supports, by version."""
    folders = list(map(Path, os.get_exec_path()))
    if shutil.which("pyenv"):
        folders += Path(subprocess.check_output(["pyenv", "root"], text=True).strip()).glob("versions/*/bin")
    least = numbers(PROJECT["requires-python"])
    found = {sys.version_info[:2]: sys.executable}
    for path in (path for folder in folders for path in folder.glob("python3.*")):
        version = numbers(path.name)
        is_new = re.fullmatch(r"python3\.\d+", path.name) and version >= least and version not in found
        if is_new and not subprocess.run([path, "-c", PROBE], capture_output=True).returncode:
            found[version] = str(path)
    return found


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def pins() -> set[str]:
    listed = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
    return {re.sub(r"(\[.*\])?>=", "==", each) for group in listed for each in group if ">=" in each}


if __name__ == "__main__":
    if sys.argv[1] == "pins":
        print(*sorted(pins()), sep="\n")
    else:
        print({"oldest": min, "newest": max}[sys.argv[1]](pythons().items())[1])
