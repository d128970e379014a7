"""The other ways in which TileLang can say what a case says. A campaign draws them as options."""
