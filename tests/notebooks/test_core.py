import re

from hushkit.common.crypto import kernel
from tests.support.notebooks import execute_notebook, shown


def test_the_notebook_on_the_core(tmp_path):
    outputs = execute_notebook("core", tmp_path)
    text = shown(outputs, "text/plain")
    assert "<interval key: 7 bits to 64" in text and "1 from 40 to 79" in text
    assert f"row 4711 holds {4711**2};" in text
    assert "refused: party 0 got the same key twice" in text
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    digests = dict(re.findall(r"^(\w+) .* digest (\w+)$", text, re.MULTILINE))
    assert digests.keys() == set(kernel.available()) - {"vaes256"}
    assert len(set(digests.values())) == 1
