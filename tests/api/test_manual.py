"""The manual's Python examples and its notebook, run as they stand."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

DOCS = Path(__file__).parents[2] / "docs"


def test_the_examples_run_as_one_script(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "api.md").read_text(), re.DOTALL)
    (tmp_path / "examples.py").write_text("\n".join(blocks))
    done = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Reusing 4 finished runs" in done.stderr and "output_penalty" in done.stdout


def test_the_notebook_goes_from_a_class_in_a_cell_to_verdicts(tmp_path):
    notebook = nbformat.read(DOCS / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    run, study, _ = (output["data"]["text/html"] for output in outputs if output["output_type"] == "execute_result")
    assert "<img" in run and "<img" in study
    assert all(word in study for word in ("confidence_penalty", "verdict", "baseline"))
    assert len(list(tmp_path.glob("outputs/*/*/model.pt"))) == 9
