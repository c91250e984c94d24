"""The words of the design as data. Nothing here decides or does I/O."""
