import json
import re

from tests.support.notebooks import execute_notebook, shown


def test_the_notebook_plans_runs_and_compares_policies(tmp_path):
    outputs = execute_notebook("mage", tmp_path)
    html, text = shown(outputs, "text/html"), shown(outputs, "text/plain")
    assert "north_is_older: bit revealed to the garbler alone</td>" in html
    garbled, expected = re.search(r"garbled: (\d+) numpy: (\d+)", text).groups()
    assert garbled == expected
    assert f"<pre>{expected}</pre>" in html and ">risk</th>" in html
    assert "0 if age < 18 else 20" in text
    reads = {name: json.loads(each) for name, each in re.findall(r"^(\w+) (\[.*\])$", text, re.M)}
    assert 0 < sum(reads["MIN"]) < min(sum(reads["LRU"]), sum(reads["FIFO"]))
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
