"""What is asked differently on macOS and on Windows, for every area."""
