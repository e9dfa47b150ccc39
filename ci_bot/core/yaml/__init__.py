"""YAML: values as Go reads them, nodes with positions, and printing."""
