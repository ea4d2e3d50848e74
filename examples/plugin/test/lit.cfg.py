# ruff: noqa: F821
import os
import sys

import lit.formats

config.name = "example-plugin"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
build = os.path.join(config.test_source_root, os.pardir, "build")
config.test_exec_root = lit_config.params.get("output", build)
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
config.substitutions.append(("FileCheck", "filecheck"))
