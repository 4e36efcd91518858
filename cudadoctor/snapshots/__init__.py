"""Facts as files: saving, redacting and comparing."""
