"""The knowledge: a module or a folder for each subject, which is the first part of a rule's id."""
