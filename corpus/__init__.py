"""The built-in regression cases, by family."""
