"""Tell what a campaign found: on a page, in Markdown, as JUnit XML, and in the terminal."""
