"""The ops on tensors, one family a file.

A signature is a base class with the one type rule that both infers and verifies an op. Under it
stands its TTIR op, and under that the TTNN twin, if the library has one. Other code names the ops
through `dialects.ttir` and `dialects.ttnn`.
"""
