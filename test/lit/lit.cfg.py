# ruff: noqa: F821
import os
import sys

import lit.formats

config.name = "torchlin"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
root = os.path.dirname(os.path.dirname(config.test_source_root))
config.test_exec_root = config.test_exec_root or os.path.join(root, "build", "test", "lit")
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
config.environment.update({k: v for k, v in os.environ.items() if k.startswith("TORCHLIN_")})
config.substitutions += [("FileCheck", "filecheck"), ("%root", root)]
