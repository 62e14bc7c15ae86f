"""Engine: the kernels at work, and how right and how fast they are."""
