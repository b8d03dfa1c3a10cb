"""Execute an example notebook in a real Jupyter kernel."""

import nbformat
from nbclient import NotebookClient

from tests.support.manual import ROOT


def execute_notebook(name, folder):
    """Run it in `folder`, and return the outputs of all its cells."""
    notebook = nbformat.read(ROOT / "examples/notebooks" / f"{name}.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code), "notebooks are stored without their outputs"
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": folder}}).execute()
    return [output for cell in code for output in cell.outputs]


def shown(outputs, media_type):
    """All that the cells displayed as that type, or printed if it is `text/plain`."""
    printed = [output.get("text", "") for output in outputs] if media_type == "text/plain" else []
    return "\n".join([*printed, *(o.get("data", {}).get(media_type, "") for o in outputs)])
