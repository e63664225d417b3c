from sandbox_kernel.conformance.stage import Stage, load, telling

__all__ = ["Stage", "load", "telling"]
