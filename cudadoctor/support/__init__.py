"""Small things that every layer needs: versions, tables, text and serialising."""
