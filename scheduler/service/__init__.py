"""The live process: wiring, time slices, carrying out effects, shutdown."""
