"""`deploy` through a real sshd, to two boards that are both this machine, with its real TensorRT."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import numpy
from support.fleet import Fleet
from support.sample import MODEL

import trtfit


def without(variable, *folders):
    paths = [os.path.abspath(path) for path in os.environ.get(variable, "").split(os.pathsep) if path]
    return os.pathsep.join(path for path in paths if not path.startswith(tuple(map(str, folders))))


def test_one_build_serves_two_boards_and_a_second_deploy_has_nothing_to_do(gpu_work, tmp_path):
    source, packages = Path(trtfit.__file__).parents[1], Path(numpy.__file__).parents[1]
    python = shutil.which(os.environ.get("PYTHON", "python3"))
    with contextlib.closing(Fleet(tmp_path, real_sshd=True, python=python)) as fleet:
        # The board's Python may need variables, TRTFIT_CACHE among them, that the PC's must not see.
        own = {name: value for name, value in os.environ.items() if name.isidentifier() and name not in ("PWD", "_")}
        homes = {
            name: fleet.add(name, **dict(own, PYTHONPATH=without("PYTHONPATH", source))) for name in ("one", "two")
        }
        if fleet.environment.pop("PYTHONHOME", None):
            fleet.environment["LD_LIBRARY_PATH"] = without("LD_LIBRARY_PATH", sys.prefix, packages)
        fleet.environment["PYTHONPATH"] = os.pathsep.join([str(source), without("PYTHONPATH", packages)])

        def deploy():
            process = fleet.start(
                MODEL, *homes, "--nms", "none", "--python", sys.executable, "--to", 'it\'s a "bundle"'
            )
            result = fleet.finish(process, 480)
            print(result.stderr, result.stdout, sep="\n")
            assert result.returncode == 0
            return result

        result = deploy()
        assert "one: Built in" in result.stderr and "two: Done in" in result.stderr
        assert "two: Built in" not in result.stderr
        for name, home in homes.items():
            fleet.assert_serves_the_sample(result, name, home / 'it\'s a "bundle"', sys.executable)
        again = deploy().stderr
        assert again.count("Copied 0 of") == again.count("The engine is up to date") == 2
