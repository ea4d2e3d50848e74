"""An ONNX op of a custom domain, compiled with the rule in ``rules.py``."""

import numpy as np
import onnx.parser
import rules  # noqa: F401  (importing it registers the rules)

import torchlin

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
    net (float[batch, 8] x) => (float[batch, 8] y) {
        y = com.example.UnitLength <axis = 1> (x)
    }
""")

x = np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32)
compiled = torchlin.compile(model)
np.testing.assert_allclose(compiled(x), x / np.linalg.norm(x, axis=1, keepdims=True), rtol=1e-5)
print("com.example.UnitLength matches NumPy")
