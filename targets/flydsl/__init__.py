"""FlyDSL: views, predicated copies and tiled copies, through its ROCm pipeline and then on the CPU."""
