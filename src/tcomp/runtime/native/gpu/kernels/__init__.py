"""The kinds of kernel. Each is a frozen dataclass, which writes its own IR."""
