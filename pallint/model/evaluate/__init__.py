"""The abstract interpreter that builds the model. Each module handles one part of Python."""
