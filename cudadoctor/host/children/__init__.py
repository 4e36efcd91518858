"""Scripts that run in a process of their own. They import nothing but the standard library."""
