"""Finding plug-ins through their entry points, and the example package."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

import torchlin
from torchlin import api
from torchlin.cli.commands import run_command
from torchlin.errors import PluginError, UsageError
from torchlin.system.plugins import load_plugins
from torchlin_conversion import registry
from torchlin_ir.extensions import temporary_extensions

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "plugin"
X = np.ones((2, 4), np.float32)
RULE = """import os, torchlin
from torchlin import builders as b
torchlin.lowers({op!r})(lambda a, _: b.full(a.shape, float(os.environ["VALUE"]), a.dtype))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a plug-in of one module on the path, as a new process would find it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("VALUE", "5")
    monkeypatch.delenv("TORCHLIN_PLUGINS", raising=False)

    def forget():
        monkeypatch.setattr(registry._users, "installed", {})
        sys.modules.pop("my_plugin", None)
        load_plugins.cache_clear()

    def install(code, version="1.0"):
        (about := tmp_path / "mine-1.dist-info").mkdir(exist_ok=True)
        (about / "METADATA").write_text(f"Name: mine\nVersion: {version}\n")
        (about / "entry_points.txt").write_text("[torchlin.plugins]\nmy = my_plugin\n")
        (tmp_path / "my_plugin.py").write_text(code)
        forget()

    with temporary_extensions():
        yield install
    forget()


def test_the_cache_never_hides_a_plugin(install, write_model, monkeypatch):
    path = write_model()
    imports = []
    monkeypatch.setattr(
        api, "import_model", lambda *a, f=api.import_model, **k: imports.append(a) or f(*a, **k)
    )

    def compiled():
        imports.clear()
        return torchlin.compile(path, threads=1)(X)[0, 0], len(imports)

    assert compiled() == (4, 1)
    install(RULE.format(op="onnx.Pow"))
    assert (compiled(), compiled()) == ((4, 1), (4, 0))
    install(RULE.format(op="onnx.Pow"), version="2.0")
    assert compiled() == (4, 1)
    install(RULE.format(op="onnx.MatMul"), version="2.0")
    assert compiled() == (5, 1)
    monkeypatch.setenv("VALUE", "6")
    assert compiled() == (6, 1)


def test_a_programs_own_rule_comes_before_a_plugins(install, write_model):
    install(RULE.format(op="onnx.MatMul"))
    torchlin.lowers("onnx.MatMul")(lambda a, _: a)
    assert torchlin.compile(write_model(), threads=1)(X)[0, 0] == 1


def test_the_commands_find_a_plugin(install, capfd):
    install(RULE.format(op="mine.only_here"))
    assert run_command(["ops"]) == run_command(["--version"]) == 0
    assert {"mine.only_here", "plug-in my (mine 1.0)"} <= set(capfd.readouterr().out.splitlines())


def test_a_broken_plugin_is_named_and_can_be_turned_off(install, write_model, monkeypatch):
    install("import torchlin\nimport missing_package\n")
    with pytest.raises(PluginError, match=r"(?s)my \(mine 1.0\) failed.*line 2.*missing_package"):
        torchlin.lower(write_model())
    monkeypatch.setenv("TORCHLIN_PLUGINS", "yours")
    with pytest.raises(UsageError, match="'yours', but those installed are my"):
        torchlin.lower(write_model())
    monkeypatch.setenv("TORCHLIN_PLUGINS", "off")
    assert "linalg.matmul" in str(torchlin.lower(write_model()))


def test_the_examples_fusion_is_short():
    source = (EXAMPLE / "example_plugin" / "fusion.py").read_text()
    assert len(source[source.index("@torchlin.rewrites") :].splitlines()) < 15


def test_the_example_works_in_a_fresh_environment(tmp_path):
    """pip installs torchlin and the plug-in there. Their libraries, gigabytes of them, are lent."""
    home = tmp_path / "environment"
    venv.create(home)
    libraries = [folder for folder in sys.path if folder.endswith("site-packages")]
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    (packages / "lent.pth").write_text("\n".join(libraries))
    python = home / "bin" / "python"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path}
    environment.pop("PYTHONPATH", None)

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    plugin = shutil.copytree(EXAMPLE, tmp_path / "plugin", ignore=shutil.ignore_patterns("build"))
    options = "--quiet", "--no-deps", "--no-compile", "--ignore-installed"
    run(python, "-m", "pip", "install", *options, ROOT, plugin)
    if shutil.which("cmake"):
        run("cmake", "-S", plugin, "-B", "build", f"-DPython3_EXECUTABLE={python}")
        said = run("cmake", "--build", "build", "--target", "check-example-plugin")
    else:
        said = run(python, "-c", "import lit.main; lit.main.main()", "-v", plugin / "test")
        said += run(python, plugin / "model.py")
    assert "Passed: 3" in said and "matches PyTorch" in said
