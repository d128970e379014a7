"""Turn a finding into files for the maintainers of an outside compiler."""
