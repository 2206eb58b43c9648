import re
import shutil
from pathlib import Path

import pytest
from support import run_python

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("page", ["python.md", "applications.md"])
def test_the_examples_print_what_their_comments_say(page):
    script = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    expected = re.findall(r"print\(.*\)  # (.*)", script)
    assert expected and run_python(script).splitlines() == expected


def test_the_command_is_the_native_binary():
    assert Path(shutil.which("evq")).read_bytes().startswith(b"\x7fELF")
