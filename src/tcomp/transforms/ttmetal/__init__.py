"""Passes on the way to ttmetal."""
