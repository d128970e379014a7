"""Let Atheris choose cases by the code that they reach in the built-in compiler."""
