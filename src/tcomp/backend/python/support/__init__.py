"""Code that is copied into scripts, each definition only where it is used.

tcomp never runs it. It must work with nothing but what `ttnn` installs, which is Python 3.10,
numpy 1.26 and ml_dtypes. A script has one namespace, so names are unique across these modules.
"""
