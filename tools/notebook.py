"""Runs the notebook, and keeps its tables and plots in it: `python -m tools.notebook`."""

import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from lighttune_agents.stored.writing import whole_file
from tools.pages import ROOT

PATH = ROOT / "examples/first_steps.ipynb"


def executed(folder: Path) -> nbformat.NotebookNode:
    """Return the notebook after a run in a folder. Progress bars and the notice of compiling are left out."""
    notebook = nbformat.read(PATH, as_version=4)
    NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": str(folder)}}).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, whole_file(PATH) as partial:
        nbformat.write(executed(Path(scratch)), partial)
