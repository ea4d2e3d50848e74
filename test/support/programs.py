"""Runs a short program in a process of its own, for tests that change or measure the process."""

import os
import subprocess
import sys
import textwrap

PRELUDE = '''
import os, re, resource, signal, sys, threading, time
import numpy as np
import onnx.parser

def graph(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)

def megabytes(key):
    return int(re.search(key + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024

def workers():
    tasks = os.listdir("/proc/self/task")
    return [int(t) for t in tasks if "worker" in open(f"/proc/self/task/{t}/comm").read()]

POWER = graph("""g (int64 n, float[256,256] x) => (float[256,256] y) { y = Loop(n, "", x)
  <body = b (int64 i, bool c, float[256,256] a) => (bool d, float[256,256] r) {
    d = Identity(c)  r = MatMul(a, x) }> }""")
EYE = np.eye(256, dtype=np.float32)
FOR_EVER = 2**62
'''


def run_program(source, timeout=120, **environment):
    """Requires that the program ends well and says nothing to stderr. Gives what it prints."""
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(source)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=timeout
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
