"""jaxtd in a real Jupyter kernel, with no set-up."""

import nbformat
from nbclient import NotebookClient

CELLS = {
    "reprs": "import jaxtd\njaxtd.envs.cliff_walking(), jaxtd.learners.Sarsa()",
    "replay": "jaxtd.replay('random_walk', 'td0', episodes=2)",
    "saving": "result = jaxtd.sweep('random_walk', 'td0', seeds=4, episodes=2, metrics='rmse', out='out')",
    "plot": "ax = jaxtd.plot.learning_curves(result, size=(3.3, 2.4))",
}


def test_tables_and_plots_appear_inline(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS.values()])
    NotebookClient(notebook, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {
        name: [output.data for output in cell.outputs if "data" in output]
        for name, cell in zip(CELLS, notebook.cells, strict=True)
    }
    assert len(shown["reprs"][0]["text/plain"]) < 100
    assert all(word in shown["replay"][0]["text/html"] for word in ("<table", "δ", "terminal"))
    assert shown["saving"] == []
    assert ["image/png" in data for data in shown["plot"]] == [True]
