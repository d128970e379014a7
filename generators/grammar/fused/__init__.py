"""The parts of kernels whose values are inexact: activations, normalisations and attention."""
