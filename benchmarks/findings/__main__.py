"""Write `docs/findings.md` anew from the corpus and `causes.toml`."""

from benchmarks.findings.page import PAGE, page

if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
