"""NVRTC, and what runs a kernel: the GPU or the PTX emulator."""
