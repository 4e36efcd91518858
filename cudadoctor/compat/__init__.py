"""What goes with what: GPUs, drivers, toolkits, compilers and frameworks. Pure, for rules and recipes alike."""
