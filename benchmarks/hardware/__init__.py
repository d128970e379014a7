"""Record kernels with the emulator's answers, and hold those to a GPU's on another machine."""
