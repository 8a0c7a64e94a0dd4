"""The environment variables that a node's process starts with."""

ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""More threads would change the order of sums, and so the bits. The last variable is for Apple's Accelerate."""

NODE_DEFAULTS = {
    "GRPC_VERBOSITY": "NONE",
    # glibc would hand each frame's memory back to the kernel, and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
"""These apply where the user has not set them."""
