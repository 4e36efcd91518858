"""Start-up, commands and prompts."""
