"""The second renderer of a plan, on a CUDA GPU.

`deferred`, `screening` and `rendering` do the host's share on any worker, and never touch CUDA. The rest runs in a lane
of the loader's own process, and imports torch, Triton and nvImageCodec.
"""
