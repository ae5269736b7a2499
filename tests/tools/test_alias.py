import os

import pytest

from rushlight._tools.alias import enable_in_environment
from rushlight._version import __version__

CHILDREN = """
    import multiprocessing, subprocess, sys

    def name():
        import torch._tools.cli
        return torch._tools.cli.__name__

    def check_children(methods):
        for method in methods:
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply(name) == "rushlight._tools.cli", method
        code = "import torch; assert torch.__spec__.name == 'rushlight'"
        subprocess.run([sys.executable, "-c", code], check=True)
"""


def test_modules_are_the_same_objects(passes):
    passes(
        """
        import importlib.util, sys
        assert importlib.util.find_spec("torch").submodule_search_locations
        assert "rushlight" not in sys.modules
        import torch
        assert torch is sys.modules["rushlight"]
        import torch._tools.cli
        from torch._tools.launcher import run_python
        import rushlight._tools.launcher
        assert run_python is rushlight._tools.launcher.run_python
        for name, module in sys.modules.copy().items():
            if name.partition(".")[0] == "torch":
                real = "rushlight" + name.removeprefix("torch")
                assert sys.modules[real] is module
                if real.startswith("rushlight._tools") or real == "rushlight":
                    assert vars(module)["__name__"] == module.__spec__.name == real
                    assert module.__loader__ is module.__spec__.loader
        """
    )


def test_a_function_named_as_its_module_survives_an_import(passes, write):
    write("extra/family/__init__.py", "from rushlight.family.member import member")
    write("extra/family/member.py", "def member(): pass")
    passes(
        """
        import torch
        torch.__path__.append("extra")
        from torch.family.member import member
        assert torch.family.member is member
        """
    )


def test_a_missing_module_is_never_taken_from_elsewhere(passes):
    passes(
        """
        import importlib.util, sys
        assert importlib.util.find_spec("torch._lazy") is None

        class OffersEverything:
            def find_spec(self, name, path, target=None):
                assert not name.startswith("torch"), name

        sys.meta_path.insert(1, OffersEverything())
        try:
            import torch._lazy.config
        except ModuleNotFoundError as error:
            assert error.name == "torch._lazy" and "Rushlight does not provide" in str(error)
        else:
            raise AssertionError
        """
    )


def test_the_alias_outranks_a_torch_folder_beside_the_script(passes, write):
    write("torch/__init__.py", "raise AssertionError")
    passes("import torch; assert torch.__spec__.name == 'rushlight'")


def test_the_environment_keeps_its_own_path_and_sitecustomize(passes, write):
    folder = write("site/sitecustomize.py", "marker = 1").parent
    done = passes(
        """
        import sys, torch
        assert sys.modules["sitecustomize"].marker == 1 and torch.__spec__.name == "rushlight"
        """,
        PYTHONPATH=str(folder),
    )
    assert not done.stderr


def test_a_child_with_another_sitecustomize_first_has_the_alias(passes, write):
    write("site/sitecustomize.py", "")
    passes(
        """
        import os, subprocess, sys
        os.environ["PYTHONPATH"] = "site" + os.pathsep + os.environ["PYTHONPATH"]
        code = "import torch._tools.cli as a, rushlight._tools.cli as b; assert a is b"
        subprocess.run([sys.executable, "-c", code], check=True)
        """
    )


def test_child_processes(passes, write):
    write("children.py", CHILDREN)
    passes(
        """
        import children, multiprocessing
        if __name__ == "__main__":
            children.check_children(multiprocessing.get_all_start_methods())
        """
    )


def test_version_and_metadata(passes):
    passes(
        f"""
        import importlib.metadata
        version = importlib.metadata.version("torch")
        import torch
        assert torch.__version__ == version == "2.13.0+rushlight.{__version__}"
        assert torch.__version__ >= "2.8"
        assert not any("rushlight" in d.version for d in importlib.metadata.distributions())
        """
    )


def test_install_alias(passes, write):
    write("children.py", CHILDREN)
    passes(
        f"""
        import children, os, sys
        if __name__ == "__main__":
            import rushlight
            from rushlight._tools.alias import install_alias
            folder = sys.path[0]
            install_alias()
            state = sys.path[:], sys.meta_path[:], dict(os.environ)
            install_alias()
            assert state == (sys.path, sys.meta_path, dict(os.environ)) and sys.path[0] == folder
            assert sys.modules["torch"] is rushlight
            assert rushlight.__version__ == "2.13.0+rushlight.{__version__}"
            children.check_children(["spawn"])
        """,
        launcher=(),
    )


def test_install_alias_refuses_once_another_torch_is_imported(write, python):
    write("torch.py", "")
    done = python("-c", "import torch, rushlight._tools.alias as alias; alias.install_alias()")
    assert "RuntimeError: PyTorch is already imported" in done.stderr


@pytest.mark.parametrize("entries", [[], ["a"], ["a", "", "b"]])
def test_pythonpath_gains_one_entry(entries):
    environment = {"PYTHONPATH": os.pathsep.join(entries)}
    enable_in_environment(environment)
    enable_in_environment(environment)
    first, *rest = environment["PYTHONPATH"].split(os.pathsep)
    assert os.path.isfile(os.path.join(first, "torch.py"))
    assert rest == entries


def test_public_modules_take_pytorchs_names(passes):
    passes(
        """
        import importlib, pickle, sys
        import torch
        from torch import fft
        modules = torch, fft, torch.nn, torch.nn.functional, torch.utils.data, torch.onnx
        names = "", ".fft", ".nn", ".nn.functional", ".utils.data", ".onnx"
        assert [each.__name__ for each in modules] == ["torch" + name for name in names]
        for module in modules:
            assert sys.modules[module.__name__] is module is pickle.loads(pickle.dumps(module))
        assert importlib.import_module(".init", torch.nn.__name__) is torch.nn.init
        assert b"rushlight.nn" in pickle.dumps(torch.nn.Linear(1, 1))
        step = torch.compile(lambda x: torch.nn.functional.relu(torch.sin(x)), fullgraph=True)
        assert [step(torch.zeros(1)).item() for _ in range(4)] == [0] * 4
        """
    )


def test_functorch_is_rushlights(passes):
    passes("import functorch, torch; assert functorch.grad(torch.sin)(torch.tensor(0.0)) == 1")
