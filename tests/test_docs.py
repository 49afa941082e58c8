import re

import pytest

from speech_data import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/live.md"])
def test_the_python_examples_run(python, page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    done = python("-c", "\n".join(examples), cwd=ROOT)
    assert done.returncode == 0
    assert "morning train" in done.stdout
