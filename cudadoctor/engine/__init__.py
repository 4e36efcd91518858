"""Loads the rules, judges Facts by them, gives the verdict, and reads logs."""
