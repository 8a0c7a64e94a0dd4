"""`make demo` on a machine whose Python is unsuitable."""

import shutil
import subprocess
import sys

from tests import needs

# A Python that says it is 3.9.
_OLD = f"""#!/bin/sh
exec {sys.executable} -c 'import runpy, sys
sys.version_info, sys.version = (3, 9, 18), "3.9.18"
runpy.run_path(sys.argv[1])' "$@"
"""


def test_an_unsuitable_python_is_named_before_anything_is_built_and_is_not_kept(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(needs.ROOT / name, tmp_path)
    shutil.copytree(needs.ROOT / "tools", tmp_path / "tools")
    (old := tmp_path / "old").write_text(_OLD)
    old.chmod(0o755)

    def make(python):
        command = [needs.program("make"), ".venv/.installed", f"PYTHON={python}", "INSTALL=true"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    refused = make(old)
    assert refused.returncode and "is Python 3.9.18, but Airloom needs 3.11" in refused.stderr
    assert not (tmp_path / ".venv").exists()

    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("python", "pip"):
        shutil.copy(old, tmp_path / ".venv/bin" / name)
    assert make(sys.executable).returncode == 0
    assert (tmp_path / ".venv/bin/python").is_symlink()
