"""One base class for each kind of op, with the one type rule that both infers and verifies it.

A TTIR op and its TTNN twin inherit the same signature.
"""
