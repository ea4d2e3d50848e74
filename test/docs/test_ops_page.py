import runpy
from pathlib import Path


def test_the_table_of_ops_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "ops_page.py"))
    written = tool["PAGE"].read_text("utf-8")
    assert written == tool["page"](), "run .venv/bin/python tools/ops_page.py"
