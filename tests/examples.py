"""The Python examples of the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def documented(page, text):
    """Give the example of a page in `docs/` that holds some text."""
    return next(example for example in examples_of(ROOT / "docs" / page) if text in example)
