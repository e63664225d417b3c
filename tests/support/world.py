from sandbox_kernel.conformance.world import SECRET, World

__all__ = ["SECRET", "World"]
