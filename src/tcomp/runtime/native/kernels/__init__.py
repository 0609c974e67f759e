"""The kernels that are generated. Each is a frozen dataclass of views, and writes its own IR."""
