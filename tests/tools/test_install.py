"""`rushlight install`, with wheels that are made here, no index, and an environment of its own."""

import os
import site
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from rushlight._tools.cli import main

BACKEND = """
import shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    import importlib.util, layers
    assert not importlib.util.find_spec("torch")
    shutil.copy("project-1-py3-none-any.whl", folder)
    return "project-1-py3-none-any.whl"
"""


def make_wheel(folder, name, version, *needs, source="", commands=""):
    module = name.replace("-", "_")
    about = [f"Name: {name}", f"Version: {version}", "Provides-Extra: plot"]
    about += [f"Requires-Dist: {each}" for each in needs]
    info = f"{module}-{version}.dist-info"
    files = {
        f"{module}.py": source,
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *about]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        f"{info}/entry_points.txt": f"[console_scripts]\n{commands}",
    }
    files[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"{module}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


class Environment:
    """It borrows pip and Rushlight's dependencies, but not their metadata or PyTorch."""

    def __init__(self, folder):
        self.folder, self.wheels = folder, folder / "wheels"
        self.wheels.mkdir()
        venv.create(folder / "venv", symlinks=True)
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
        for each in Path(site.getsitepackages()[0]).iterdir():
            is_needed = each.name.startswith(("pip", "numpy", "ml_dtypes", "opt_e", "platformdirs"))
            if is_needed and each.suffix != ".dist-info":
                (self.packages / each.name).symlink_to(each)

    def python(self, *arguments, status=0):
        variables = {k: v for k, v in os.environ.items() if not k.startswith("PIP_")} | {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_FIND_LINKS": str(self.wheels),
            "PIP_NO_CACHE_DIR": "1",
            "PIP_NO_INDEX": "1",
            "PYTHONPATH": str(Path(main.__code__.co_filename).parents[2]),
        }
        command = [self.folder / "venv/bin/python", "-m", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True)
        output = (done.stdout + done.stderr).decode()
        assert done.returncode == status, output
        return output

    def installed(self):
        return {each.stem for each in self.packages.glob("*.dist-info")}


@pytest.fixture
def environment(tmp_path):
    found = Environment(tmp_path)
    show = "import sys, torch\ndef main(): print(torch.ones(2).sum(), sys.argv[1:]); return 3"
    needs = "layers", "torch>=2", "charts; extra == 'plot'"
    make_wheel(found.wheels, "model", "1", *needs, source=show, commands="train = model:main")
    make_wheel(found.wheels, "layers", "1")
    make_wheel(found.wheels, "layers", "2", "Torch[plot]==1.9.0+cu111")
    make_wheel(found.wheels, "charts", "1", "nvidia-nccl-cu12", "torch @ file:///absent.whl")
    make_wheel(found.wheels, "torch", "2.0", "nvidia-cublas-cu12==1")
    for name in ("nvidia-nccl-cu12", "nvidia-cublas-cu12"):
        for version in "12":
            make_wheel(found.wheels, name, version)
    return found


def test_from_nothing_to_a_command_and_then_pytorch_beside_it(environment):
    output = environment.python("rushlight", "install", "model[plot]")
    assert environment.installed() == {"model-1", "layers-2", "charts-1", "nvidia_nccl_cu12-2"}
    assert "left out torch; torch==1.9.0+cu111; torch>=2" in output
    assert "Ignoring" not in output and "ERROR" not in output
    (environment.folder / "train").mkdir()  # as a project's package of the same name
    assert environment.python("rushlight", "run", "train", "-h", status=3) == "tensor(2.) ['-h']\n"
    environment.python("pip", "install", "torch")
    assert "torch-2.0" in environment.installed()


def test_a_frozen_file_and_a_project_that_builds_without_pytorch(environment, write):
    write("all.txt", "-r frozen.txt\n./project")
    write("frozen.txt", "layers==1\nnvidia_cublas_cu12==1\ntorch==2.0  # pinned\ntriton==3.1.0")
    write("project/backend.py", BACKEND)
    table = "requires = ['torch', 'layers']\nbuild-backend = 'backend'\nbackend-path = ['.']"
    project = write("project/pyproject.toml", f"[build-system]\n{table}").parent
    make_wheel(project, "project", "1", "model")
    environment.python("rushlight", "install", "-r", "all.txt")
    assert environment.installed() == {"project-1", "model-1", "layers-1"}


def test_pytorch_and_what_it_needs_stay_as_they_are(environment):
    environment.python("pip", "install", "torch")
    make_wheel(environment.wheels, "torch", "3.0")
    forced = "--upgrade", "--force-reinstall", "model", "wheels/torch-3.0-py3-none-any.whl"
    assert "ERROR" not in environment.python("rushlight", "install", *forced)
    output = environment.python("rushlight", "install", "nvidia-cublas-cu12==2", status=1)
    assert "nvidia-cublas-cu12==1" in output
    assert environment.installed() == {"torch-2.0", "nvidia_cublas_cu12-1", "model-1", "layers-2"}


def test_usage(capsys):
    assert main(["install", "--help"]) == 0
    assert "except PyTorch" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["install"])
    assert "name a package" in capsys.readouterr().err
