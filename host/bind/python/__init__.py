"""The Python side of gpu-python. These files are compiled into each module, and loaded from there."""
